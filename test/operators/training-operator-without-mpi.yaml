# The MPI operator has another MPIJob of the same name, so a cluster with both leaves this one out.
resources: [module/manifests/overlays/standalone]
patches:
  - patch: |
      {$patch: delete, apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: mpijobs.kubeflow.org}}
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args
        value:
          - --enable-scheme=pytorchjob
          - --enable-scheme=tfjob
          - --enable-scheme=paddlejob
          - --enable-scheme=jaxjob
          - --enable-scheme=xgboostjob
