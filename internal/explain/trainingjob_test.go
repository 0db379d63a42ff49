package explain

import (
	"errors"
	"testing"
	"time"
)

func TestTrainingJobs(t *testing.T) {
	denied := errors.New("denied")
	check(t, []message{
		{NameTaken("Service", "bert"), "Service bert exists already, and is not this job's. Delete it, or give the job another name."},
		{Namesake("Pod", "bert-0"), "Waiting for Pod bert-0 to go: it belongs to a deleted TrainingJob of this name."},
		{CannotCreate("Pod", "bert-0", denied), "Pod bert-0 cannot be created, and will be tried again: denied"},
		{TrainerBackOff("bert-0", "exit code 1", 2, 3), "bert-0 failed (exit code 1). It gets retry 2 of 3 shortly."},
		{
			RefusedByNode("bert-0", "No such sysctl.", 5*time.Minute),
			"bert-0 asks for what its node refuses. It is made again when the spec is corrected, or after 5m0s. No such sysctl.",
		},
		{CrashLoop("bert-0", "main", 1, "OOMKilled", " \n"), "bert-0 keeps crashing (OOMKilled, after 1 restart). See kubectl logs bert-0 -c main."},
		{
			CrashLoop("bert-0", "main", 4, "exit code 1", "Traceback\nKeyError: x\n"),
			"bert-0 keeps crashing (exit code 1, after 4 restarts). See kubectl logs bert-0 -c main. It said: KeyError: x",
		},
		{
			TrainersFailed(2, 8, 25, "bert-0", "exit code 1", 4),
			"2 of 8 trainers failed for good, and failurePercent is 25. bert-0 failed 4 times, last with exit code 1.",
		},
		{TrainersSucceeded(1, 0), "1 trainer succeeded."},
		{TrainersSucceeded(6, 2), "6 trainers succeeded, and 2 failed for good."},
		{Requeued("bert-0", "It was evicted."), "bert-0 is going away, and queues again once it has gone. It was evicted."},
		{Starting("bert-0"), "bert-0 is starting."},
		{Starting("bert-0", "ErrImagePull:", "not found"), "bert-0 is starting. ErrImagePull: not found"},
		{DataProgress(1, 1, 0, 0, 0), "0%, epoch 1/1"},
		{DataProgress(2, 3, 100, 115, 5), "40%, epoch 2/3, 5 set aside"},
		{SetAside(7, 2, 700, 800, "", "bad record"), "Task 7 (records 700 to 799) in epoch 2: bad record"},
		{SetAside(7, 2, 14, 16, "a.tar", "bad file"), "Task 7 (2 files from a.tar) in epoch 2: bad file"},
		{RoleLeftAlone("ps-0", denied), "ps-0 is left running: denied."},
	})
}
