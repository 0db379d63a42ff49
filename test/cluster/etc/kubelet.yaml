apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}
clusterDNS: [10.90.0.1]
clusterDomain: cluster.local
resolvConf: ""
# The rest lets it run confined, and on a machine that may not raise its own limits.
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
oomScoreAdj: 0
maxOpenFiles: 20000
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
