# Which releases of Cluster API can take a cluster to which versions of Kubernetes.
#
# `from` and `needs` list the first patch of each minor. Later minors count as a whole, and earlier ones not at all.

# From Cluster API's release notes, and its table of supported versions.
- {from: [v1.31.0], needs: [v1.8.1]}
- {from: [v1.32.0], needs: [v1.9.1]}
- {from: [v1.33.0], needs: [v1.10.1]}
- {from: [v1.34.0], needs: [v1.11.1]}
- {from: [v1.35.0], needs: [v1.12.1]}
- {from: [v1.36.0], needs: [v1.12.8, v1.13.1]}
- {from: [v1.37.0], needs: [v1.13.6, v1.14.1]}

# From Cluster API's troubleshooting guide.
- from: [v1.33.12, v1.34.8, v1.35.5, v1.36.1]
  needs: [v1.11.11, v1.12.8, v1.13.2]
  halts: the API server loses its right to reach the kubelets (kubernetes-sigs/cluster-api#13770)
