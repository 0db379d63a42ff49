package explain

// AwaitingStorage says why a gang waits in line whose volume no node can have yet.
func AwaitingStorage(name, matter string) string {
	return sentences("Waiting for storage: gang", name, "cannot start, because", period(clip(matter, maxDetail)),
		"It holds no GPUs meanwhile. kubectl describe pvc tells more.")
}

// PreparingStorage says what a gang that has its places waits for before any of its pods is bound.
func PreparingStorage(name, pod, matter string, others int) string {
	more := ""
	if others > 0 {
		more = Counted(others, "more pod") + " " + agree(others, "waits", "wait") + " likewise."
	}
	return sentences("Waiting for storage: gang", name, "has its places, and starts when all its pods can. For pod", pod+",", period(clip(matter, maxDetail)), more)
}

// ClaimsNotReady says that a pod whose volumes are bound still waits, for these ResourceClaims if it has any.
func ClaimsNotReady(names []string) string {
	if len(names) == 0 {
		return "its volumes or devices are not ready yet"
	}
	return "the devices of " + agree(len(names), "ResourceClaim ", "ResourceClaims ") + First(3, names) + " are not ready yet"
}
