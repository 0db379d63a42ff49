# JobSet's module has no sample that runs. This one leaves all that it can to the defaults.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: plain
spec:
  replicatedJobs:
    - name: driver
      template:
        spec:
          template:
            spec:
              containers: [{name: driver, image: "trainer:1"}]
    - name: workers
      replicas: 2
      template:
        spec:
          template:
            spec:
              containers: [{name: worker, image: "trainer:1"}]
