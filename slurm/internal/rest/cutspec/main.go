// Cutspec cuts slurmrestd's OpenAPI document down to the operations and fields
// that Gavel uses, which have the same shape from v0.0.40 to v0.0.45.
//
//	cutspec < /openapi/v3 > openapi.json
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
)

// source is the version whose definitions are copied.
const source = "v0.0.42"

type object = map[string]any

func main() {
	log.SetFlags(0)
	var full object
	if err := json.NewDecoder(os.Stdin).Decode(&full); err != nil {
		log.Fatalf("cutspec: standard input is not slurmrestd's /openapi/v3: %v", err)
	}
	paths, schemas := object{}, object{}
	for _, op := range operations {
		path := strings.Replace(op.path, source, "{version}", 1)
		if paths[path] == nil {
			paths[path] = object{}
		}
		at(paths, path)[op.method] = cutOperation(at(full, "paths", op.path, op.method), op)
	}
	all := at(full, "components", "schemas")
	for _, kept := range records {
		schemas[kept.name] = cutter{all, kept.request}.record(at(all, source+"_"+kept.from), strings.Fields(kept.fields))
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", " ")
	err := encoder.Encode(object{
		"openapi":    full["openapi"],
		"info":       object{"title": "The part of Slurm's REST API that Gavel uses", "version": source},
		"paths":      paths,
		"components": object{"schemas": schemas},
	})
	if err != nil {
		log.Fatal(err)
	}
}

// at walks down nested objects, and ends the program if a key is missing.
func at(o object, keys ...string) object {
	for _, key := range keys {
		next, ok := o[key].(object)
		if !ok {
			log.Fatalf("cutspec: the document has no %s", strings.Join(keys, " > "))
		}
		o = next
	}
	return o
}

func cutOperation(full object, op operation) object {
	text := object{"type": "string"}
	parameters := []object{{"name": "version", "in": "path", "required": true, "schema": text}}
	all, _ := full["parameters"].([]any)
	for _, item := range all {
		switch p, _ := item.(object); {
		case p["in"] == "path":
			parameters = append(parameters, object{"name": p["name"], "in": "path", "required": true, "schema": text})
		case p["name"] == op.list:
			// The document says that commas join the values, but slurmrestd refuses that.
			parameters = append(parameters, object{"name": op.list, "in": "query", "explode": true, "schema": object{"type": "array", "items": text}})
		}
	}
	cut := object{"operationId": op.name, "parameters": parameters, "responses": object{"default": object{"description": ""}}}
	if op.body != "" {
		cut["requestBody"] = object{"content": object{"application/json": object{"schema": reference(op.body)}}}
	}
	return cut
}

func reference(name string) object { return object{"$ref": "#/components/schemas/" + name} }

// A cutter copies schemas. Only a request tells an absent field from a zero one.
type cutter struct {
	schemas object
	request bool
}

// record keeps the given fields; "a.b" keeps b within a.
func (c cutter) record(full object, fields []string) object {
	inner := map[string][]string{}
	for _, field := range fields {
		name, rest, _ := strings.Cut(field, ".")
		inner[name] = append(inner[name], strings.Fields(rest)...)
	}
	properties := object{}
	for name, rest := range inner {
		property := c.schema(at(full, "properties", name), rest)
		if !c.request {
			property["x-go-type-skip-optional-pointer"] = true
		}
		properties[name] = property
	}
	return object{"type": "object", "properties": properties}
}

func (c cutter) schema(full object, fields []string) object {
	if target, ok := full["$ref"].(string); ok {
		_, from, _ := strings.Cut(target, source+"_")
		if strings.HasSuffix(from, "_no_val_struct") {
			return object{"x-go-type": "Number"}
		}
		if i := slices.IndexFunc(records, func(r record) bool { return r.from == from }); i >= 0 {
			return reference(records[i].name)
		}
		return c.schema(at(c.schemas, source+"_"+from), fields)
	}
	switch kind := fmt.Sprint(full["type"]); kind {
	case "object":
		return c.record(full, fields)
	case "array":
		items := c.schema(at(full, "items"), fields)
		if items["type"] == "string" {
			return object{"x-go-type": "Words"}
		}
		return object{"type": kind, "items": items}
	case "integer":
		return object{"type": kind, "format": "int64"}
	default:
		return object{"type": kind}
	}
}
