// Package feature evaluates a job's --constraint against a node's features.
package feature

import (
	"fmt"
	"slices"
	"strings"
)

// maxDepth bounds the nesting of brackets; Slurm itself allows two levels.
const maxDepth = 8

// Constraint reports whether a node with the given features qualifies.
type Constraint func(features []string) bool

// Parse reads names joined by "&", "," and "|", and grouped by brackets. As in
// Slurm, operators apply from left to right. Counts ("a*2") are about a whole
// allocation, not a node, and are refused.
func Parse(text string) (Constraint, error) {
	if text == "" {
		return func([]string) bool { return true }, nil
	}
	constraint, rest := expression(text, 0)
	if constraint == nil || rest != "" {
		return nil, fmt.Errorf("the constraint %q cannot be tested node by node", text)
	}
	return constraint, nil
}

// expression and operand return nil if text does not start with one.
func expression(text string, depth int) (Constraint, string) {
	result, text := operand(text, depth)
	for result != nil && text != "" && strings.ContainsAny(text[:1], "&,|") {
		left, either := result, text[0] == '|'
		var right Constraint
		if right, text = operand(text[1:], depth); right == nil {
			return nil, text
		}
		result = func(features []string) bool {
			if either {
				return left(features) || right(features)
			}
			return left(features) && right(features)
		}
	}
	return result, text
}

func operand(text string, depth int) (Constraint, string) {
	if text == "" || depth > maxDepth {
		return nil, text
	}
	if kind := strings.IndexByte("([", text[0]); kind >= 0 {
		inner, rest := expression(text[1:], depth+1)
		rest, closed := strings.CutPrefix(rest, ")]"[kind:kind+1])
		if !closed {
			return nil, rest
		}
		return inner, rest
	}
	end := strings.IndexAny(text+"&", "&,|()[]*!")
	if end == 0 {
		return nil, text
	}
	return func(features []string) bool { return slices.Contains(features, text[:end]) }, text[end:]
}
