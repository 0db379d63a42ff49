package explain

import (
	"fmt"
	"strings"
	"time"
)

// NameTaken says that a TrainingJob cannot make one of its parts.
func NameTaken(kind, name string) string {
	return fmt.Sprintf("%s %s exists already, and is not this job's. Delete it, or give the job another name.", kind, name)
}

// Namesake says that a TrainingJob waits for what a deleted one has left.
func Namesake(kind, name string) string {
	return fmt.Sprintf("Waiting for %s %s to go: it belongs to a deleted TrainingJob of this name.", kind, name)
}

// CannotCreate passes on why the API server refused a part of a TrainingJob.
func CannotCreate(kind, name string, err error) string {
	return Clip(fmt.Sprintf("%s %s cannot be created, and will be tried again: %v", kind, name, err))
}

// TrainerBackOff says that a failed trainer is about to be replaced.
func TrainerBackOff(pod, cause string, failures, limit int) string {
	return fmt.Sprintf("%s failed (%s). It gets retry %d of %d shortly.", pod, cause, failures, limit)
}

// RefusedByNode says that a kubelet did not let a pod of a TrainingJob in, for what its spec asks.
func RefusedByNode(pod, cause string, retry time.Duration) string {
	return sentences(fmt.Sprintf("%s asks for what its node refuses. It is made again when the spec is corrected, or after %v.", pod, retry), cause)
}

// CrashLoop says that a container of a TrainingJob keeps ending, and passes on the last line of its
// termination message.
func CrashLoop(pod, container string, restarts int, cause, message string) string {
	message = strings.TrimSpace(message)
	if message != "" {
		message = "It said: " + message[strings.LastIndexByte(message, '\n')+1:]
	}
	return sentences(fmt.Sprintf("%s keeps crashing (%s, after %s). See kubectl logs %s -c %s.", pod, cause, Counted(restarts, "restart"), pod, container), message)
}

// TrainersFailed says why a TrainingJob has failed.
func TrainersFailed(failed, started, percent int, pod, cause string, tries int) string {
	return fmt.Sprintf("%d of %s failed for good, and failurePercent is %d. %s failed %s, last with %s.",
		failed, Counted(started, "trainer"), percent, pod, Counted(tries, "time"), cause)
}

// TrainersSucceeded says how a TrainingJob ended well.
func TrainersSucceeded(succeeded, failed int) string {
	if failed == 0 {
		return Counted(succeeded, "trainer") + " succeeded."
	}
	return fmt.Sprintf("%s succeeded, and %d failed for good.", Counted(succeeded, "trainer"), failed)
}

// Requeued says that a TrainingJob has lost a pod through no fault of its own.
func Requeued(pod, cause string) string {
	return sentences(pod+" is going away, and queues again once it has gone.", cause)
}

// Starting says what a pod that has a node still waits for, if its kubelet has said.
func Starting(pod string, causes ...string) string {
	return sentences(pod+" is starting.", strings.Join(causes, " "))
}

// DataProgress sums up a master's progress, like "40%, epoch 2/3".
func DataProgress(epoch, epochs int, tasksPerEpoch, finished, setAside int64) string {
	text := fmt.Sprintf("%d%%, epoch %d/%d", 100*(finished+setAside)/max(1, tasksPerEpoch*int64(epochs)), epoch, epochs)
	if setAside > 0 {
		text += fmt.Sprintf(", %d set aside", setAside)
	}
	return text
}

// SetAside describes a task that failed too often. A task of records has no file.
func SetAside(task, epoch int, start, end int64, firstFile, cause string) string {
	data := fmt.Sprintf("records %d to %d", start, end-1)
	if firstFile != "" {
		data = Counted(int(end-start), "file") + " from " + firstFile
	}
	return Clip(fmt.Sprintf("Task %d (%s) in epoch %d: %s", task, data, epoch, cause))
}

// RoleLeftAlone says why a pod of a PodGroup was not cleaned up.
func RoleLeftAlone(pod string, cause error) string {
	return Clip(fmt.Sprintf("%s is left running: %v.", pod, cause))
}
