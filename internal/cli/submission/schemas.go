package submission

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/openapi"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

// faultsShown bounds the fields that one error names.
const faultsShown = 5

// ErrNoSchema is returned for an object that cannot be checked.
var ErrNoSchema = errors.New("the cluster gives no schema")

// Schemas checks objects against the OpenAPI schemas of a cluster, which every user may read.
type Schemas struct {
	client openapi.Client
	// converters has nil for a version whose schema could not be read.
	converters map[schema.GroupVersion]managedfields.TypeConverter
}

// NewSchemas fetches nothing until an object is checked.
func NewSchemas(client openapi.Client) *Schemas {
	return &Schemas{client, map[schema.GroupVersion]managedfields.TypeConverter{}}
}

// Check returns an error that names the fields which an object's kind lacks, or has with another type.
func (s *Schemas) Check(o *unstructured.Unstructured) error {
	version := o.GroupVersionKind().GroupVersion()
	converter, fetched := s.converters[version]
	if !fetched {
		// Without a converter the caller is told of ErrNoSchema.
		converter, _ = openapi.NewTypeConverter(oneVersion{s.client, version}, false)
		s.converters[version] = converter
	}
	if converter == nil {
		return ErrNoSchema
	}
	// The API server allows a variable or a port to be listed twice.
	_, err := converter.ObjectToTyped(o, typed.AllowDuplicates)
	faults, wrong := errors.AsType[typed.ValidationErrors](err)
	if !wrong {
		if err != nil {
			return ErrNoSchema
		}
		return nil
	}
	var lines []string
	for _, fault := range faults {
		lines = append(lines, describe(fault))
	}
	slices.Sort(lines)
	return errors.New(strings.Join(lines[:min(len(lines), faultsShown)], "; "))
}

var (
	wrongType = regexp.MustCompile(`^expected (\w+)`)
	typeNames = map[string]string{
		"numeric": "a number, without quotes", "string": "text: put it in quotes", "boolean": "true or false, without quotes", "list": "a list", "map": "a map",
	}
)

func describe(fault typed.ValidationError) string {
	field := strings.TrimPrefix(fault.Path, ".")
	if found := wrongType.FindStringSubmatch(fault.ErrorMessage); found != nil && typeNames[found[1]] != "" {
		return fmt.Sprintf("%.200s must be %s", field, typeNames[found[1]])
	}
	if fault.ErrorMessage == "field not declared in schema" {
		return fmt.Sprintf("%.200s is not a field of this kind: check its spelling and indentation", field)
	}
	return fmt.Sprintf("%.200s: %.200s", field, fault.ErrorMessage)
}

// oneVersion hides all of a cluster's schemas but one, since together they are many megabytes.
type oneVersion struct {
	openapi.Client
	version schema.GroupVersion
}

func (c oneVersion) Paths() (map[string]openapi.GroupVersion, error) {
	wanted := path.Join("apis", c.version.String())
	if c.version.Group == "" {
		wanted = path.Join("api", c.version.Version)
	}
	all, err := c.Client.Paths()
	if all[wanted] == nil {
		return nil, errors.Join(ErrNoSchema, err)
	}
	return map[string]openapi.GroupVersion{wanted: all[wanted]}, nil
}
