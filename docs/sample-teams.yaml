# Teams for the users of sample-trace.csv.
apiVersion: gangline.dev/v1alpha1
kind: UserQuota
metadata: {name: vision}
spec: {users: [team-a], weight: 3}
---
apiVersion: gangline.dev/v1alpha1
kind: UserQuota
metadata: {name: speech}
spec: {users: [team-b], weight: 2}
---
apiVersion: gangline.dev/v1alpha1
kind: UserQuota
metadata: {name: others}
spec: {default: true, weight: 1, maxRuntime: 6h}
