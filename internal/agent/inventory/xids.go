package inventory

import "slices"

// xidContained is a memory error that the GPU has confined to the program that met it.
const xidContained = 94

// harmlessXIDs take no GPU out. Each group is named for the action that NVIDIA's catalogue of XIDs gives.
var harmlessXIDs = slices.Concat(
	// Ignore it.
	[]int{14, 37, 38, 43, 44, 63, 66, 67, 92, 93, 106, 107, 108, 121, 137, 141, 152, 153, 157, 160, 161},
	// Restart the program.
	[]int{8, 11, 13, 25, 31, 32, 60, 68, 69, 80, xidContained},
	// Restart the program: these are errors of one copy engine, or of one engine for video or images.
	[]int{39, 40, 41, 70, 71, 72, 75, 76, 77, 85, 126, 127, 128, 129, 130, 131, 132, 133, 134, 135},
	[]int{82, 83, 84, 86, 88, 89, 96, 97, 98, 99, 100, 101, 102, 103, 104, 105, 139},
	// 45 and 154 only accompany another error. NVIDIA's device plugin counts 109 as a program's, and the
	// driver's request for a reset is read on its own.
	[]int{45, 109, 154},
)

var xidNames = map[int]string{
	46: "stopped processing", 48: "double-bit memory error", 62: "controller halted", 64: "memory row remapping failed", 74: "NVLink error",
	79: "fell off the bus", 95: "uncontained memory error", 119: "firmware timeout", 120: "firmware error", 140: "unrecovered memory error",
}
