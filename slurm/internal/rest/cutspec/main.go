// Cutspec asks the sandbox's slurmrestd for its OpenAPI document, and writes to
// openapi.json the operations and fields that Gavel uses. A field has the same
// shape in every version from v0.0.40 to v0.0.45 that has it.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// source is the version whose definitions are copied.
const source = "v0.0.42"

type object = map[string]any

func main() {
	sandbox.Main(func(t sandbox.T) {
		var full object
		if err := sandbox.Start(t, sandbox.Options{Bare: true}).Get("/openapi/v3", &full); err != nil {
			t.Fatalf("reading the document: %v", err)
		}
		text, err := json.MarshalIndent(cutter{t: t}.document(full), "", " ")
		if err == nil {
			err = os.WriteFile("openapi.json", append(text, '\n'), 0o644)
		}
		if err != nil {
			t.Fatalf("%v", err)
		}
	})
}

func (c cutter) document(full object) object {
	paths, schemas := object{}, object{}
	for _, op := range operations {
		path := strings.Replace(op.path, source, "{version}", 1)
		if paths[path] == nil {
			paths[path] = object{}
		}
		c.at(paths, path)[op.method] = cutOperation(c.at(full, "paths", op.path, op.method), op)
	}
	c.schemas = c.at(full, "components", "schemas")
	for _, kept := range records {
		c.request = kept.request
		schema := c.record(c.at(c.schemas, source+"_"+kept.from), strings.Fields(kept.fields))
		for name := range strings.FieldsSeq(kept.later) {
			c.at(schema, "properties")[name] = object{"type": "integer", "format": "int64", "x-go-type-skip-optional-pointer": true}
		}
		schemas[kept.name] = schema
	}
	return object{
		"openapi":    full["openapi"],
		"info":       object{"title": "The part of Slurm's REST API that Gavel uses", "version": source},
		"paths":      paths,
		"components": object{"schemas": schemas},
	}
}

// at walks down nested objects, and ends the program if a key is missing.
func (c cutter) at(o object, keys ...string) object {
	for _, key := range keys {
		next, ok := o[key].(object)
		if !ok {
			c.t.Fatalf("the document has no %s", strings.Join(keys, " > "))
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
	t       sandbox.T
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
		property := c.schema(c.at(full, "properties", name), rest)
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
		if from == "float64_no_val_struct" {
			return object{"x-go-type": "Factor"}
		}
		if strings.HasSuffix(from, "_no_val_struct") {
			return object{"x-go-type": "Number"}
		}
		if i := slices.IndexFunc(records, func(r record) bool { return r.from == from }); i >= 0 {
			return reference(records[i].name)
		}
		return c.schema(c.at(c.schemas, source+"_"+from), fields)
	}
	switch kind := fmt.Sprint(full["type"]); kind {
	case "object":
		return c.record(full, fields)
	case "array":
		items := c.schema(c.at(full, "items"), fields)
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
