# A node's first process. It keeps the node's servers running, and is read by bash.

# serve NAME ARG... starts a server again whenever it ends. /run/NAME.pid names its process.
serve() {
  while :; do
    "$@" >>"/logs/$HOSTNAME.$1.log" 2>&1 &
    echo $! >"/run/$1.pid"
    wait $!
    sleep 0.5
  done &
}

touch /etc/booted
until ip route | grep -q '^10\.96\.'; do sleep 0.1; done

cd /etc/kubernetes || exit
if [[ $HOSTNAME == node-1 ]]; then
  serve etcd --data-dir /var/lib/etcd --log-level warn
  serve kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address 10.90.0.1 --service-cluster-ip-range 10.96.0.0/16 \
    --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction --allow-privileged \
    --client-ca-file pki/ca.crt --tls-cert-file pki/apiserver.crt --tls-private-key-file pki/apiserver.key \
    --requestheader-client-ca-file pki/front-proxy-ca.crt \
    --service-account-issuer https://kubernetes.default.svc --service-account-key-file pki/sa.pub --service-account-signing-key-file pki/sa.key \
    --kubelet-client-certificate pki/apiserver-kubelet-client.crt --kubelet-client-key pki/apiserver-kubelet-client.key \
    --kubelet-preferred-address-types InternalIP
  serve kube-controller-manager --kubeconfig controller-manager.conf --leader-elect=false --secure-port 0 --use-service-account-credentials \
    --root-ca-file pki/ca.crt --service-account-private-key-file pki/sa.key
  serve kube-scheduler --kubeconfig scheduler.conf --leader-elect=false --secure-port 0
  serve coredns -conf /etc/Corefile
fi
serve containerd
serve kubelet --config /etc/kubelet.yaml --kubeconfig kubelet.conf --node-ip "10.90.0.${HOSTNAME#node-}" --node-labels nvidia.com/gpu.present=true
serve kube-proxy --config /etc/kube-proxy.yaml
wait
