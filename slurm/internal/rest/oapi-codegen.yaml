package: rest
output: rest.gen.go
generate:
  models: true
  client: true
output-options:
  skip-prune: true
  client-type-name: rawClient
  name-normalizer: ToCamelCaseWithInitialisms
  additional-initialisms: [CPUs, TRES, GRES, QOS]
  user-templates:
    # Replies are decoded in client.go, since Slurm reports failures in any of them.
    client-with-responses.tmpl: "\n"
