# Kueue's visibility API needs API aggregation, which the sandbox does not set up.
# It is moved out of kueue-system, since Gangline must know it anywhere.
namespace: batch-admission
resources: [module/config/default]
patches:
  - target: {kind: APIService}
    patch: |
      {$patch: delete, apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: any}}
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --feature-gates=VisibilityOnDemand=false}
