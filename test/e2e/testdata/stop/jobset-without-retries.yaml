# One failed pod fails its Job. That ends the JobSet, unless a test gives it a failurePolicy.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: strict
spec:
  replicatedJobs:
    - name: ranks
      template:
        spec:
          backoffLimit: 0
          completions: 2
          parallelism: 2
          template:
            spec:
              restartPolicy: Never
              schedulerName: gangline
              containers:
                - name: rank
                  image: trainer:1
                  resources:
                    limits:
                      nvidia.com/gpu: 4
