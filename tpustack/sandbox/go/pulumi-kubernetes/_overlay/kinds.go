// Takes the place of one file of the provider's Go SDK: a switch over typed wrappers for every Kubernetes kind,
// which pulls in sixty generated packages and half of the sandbox's build time. The provider calls it only for
// yaml.v2, kustomize.v2 and helm.v4 components, which tpustack does not use.
package v2

import (
	"errors"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

func RegisterResource(*pulumi.Context, string, string, string, pulumi.Input, ...pulumi.ResourceOption) (pulumi.CustomResource, error) {
	return nil, errors.New("the sandbox's build of pulumi-kubernetes leaves out yaml.v2, kustomize.v2 and helm.v4")
}
