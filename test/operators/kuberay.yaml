resources: [module/config/default]
