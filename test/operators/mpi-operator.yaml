resources: [module/manifests/overlays/standalone]
