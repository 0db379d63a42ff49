// Package simulation has only tests. They run the whole decision path (cluster, place, victims, queue
// and lifecycle) on a fake clock, against models of the nodes, the workload controllers and
// internal/scheduler, with faults chosen by a seed.
//
//	go test ./pkg/gang/simulation                                    a few dozen seeds
//	GANGLINE_SEEDS=1000 go test ./pkg/gang/simulation                more
//	GANGLINE_SEEDS=1000 go test ./pkg/gang/simulation -run /^731$    one of them again
//
// A failure prints the history of the gang that it concerns, and with -v that of all gangs.
package simulation
