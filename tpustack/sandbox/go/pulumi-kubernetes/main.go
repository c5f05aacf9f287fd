// The real Kubernetes provider. Its own main embeds generated files that the Go module lacks.
package main

import "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"

func main() {
	// The schema and the Terraform mapping serve only code generation and import.
	provider.Serve("kubernetes", "4.25.0", []byte("{}"), []byte("{}"))
}
