package report

import (
	"html/template"
	"io"
)

var layout = template.Must(template.New("page").Parse(`<!doctype html><meta charset="utf-8"><title>{{.Title}}</title><h1>{{.Title}}</h1>
{{range .Tables}}<h2>{{.Title}}</h2><table><tr>{{range .Header}}<th>{{.}}{{end}}{{range .Rows}}<tr>{{range .}}<td>{{.}}{{end}}{{end}}</table>{{end}}`))

// Write renders the page as HTML.
func Write(w io.Writer, p Page) error { return layout.Execute(w, p) }
