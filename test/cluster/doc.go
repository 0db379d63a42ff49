// Package cluster tests Gangline's image and chart on two nodes with a real kubelet, containerd, runc
// and CDI hook. Only the GPU driver is a stand-in. make test-cluster starts the nodes and runs these
// tests beside them; anywhere else they are skipped.
package cluster
