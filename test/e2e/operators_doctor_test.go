package e2e

import "testing"

func TestOperatorsAcceptDoctorsTrialJobs(t *testing.T) {
	c := newOperatorCluster(t, operatorsOf(operatorKinds)...)
	c.addBareNode("hgx-h100")
	c.kubectl("apply", "-f", operatorPath(trainerOperator, "module", "manifests/base/runtimes/torch_distributed.yaml"))
	c.diagnoses(nil, "GPU jobs are accepted, with Gangline and without: JobSet, TrainJob, PyTorchJob, TFJob, PaddleJob, JAXJob, XGBoostJob, "+
		"MPIJob, RayCluster, RayJob, RayService, LeaderWorkerSet")
	if left := c.kubectl("get", "-o", "name", "jobsets,trainjobs,pytorchjobs,rayclusters,leaderworkersets,pods"); left != "" {
		t.Errorf("doctor left %s", left)
	}
}
