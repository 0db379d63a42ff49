# Its own manifests name the namespace default, where Gangline trusts no service account.
namespace: ray-system
resources: [module/config/default]
