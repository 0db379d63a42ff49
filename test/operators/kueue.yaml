# Kueue's visibility API needs API aggregation, which the sandbox does not set up.
resources: [module/config/default]
patches:
  - target: {kind: APIService}
    patch: |
      {$patch: delete, apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: any}}
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --feature-gates=VisibilityOnDemand=false}
