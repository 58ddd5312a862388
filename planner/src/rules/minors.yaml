# As of 2026-12-25. Dates and patches are from Kubernetes' release schedule, and CoreDNS from kubeadm's constants.

- {minor: "1.28", endOfSupport: "2024-10-22", newestPatch: v1.28.15}
- {minor: "1.29", endOfSupport: "2025-02-28", newestPatch: v1.29.14}
- {minor: "1.30", endOfSupport: "2025-07-15", newestPatch: v1.30.14}
- {minor: "1.31", endOfSupport: "2025-11-11", newestPatch: v1.31.14, coreDns: v1.11.3}
- {minor: "1.32", endOfSupport: "2026-02-28", newestPatch: v1.32.13, coreDns: v1.11.3}
- {minor: "1.33", endOfSupport: "2026-06-28", newestPatch: v1.33.13, coreDns: v1.12.0}
- {minor: "1.34", endOfSupport: "2026-10-27", newestPatch: v1.34.12, coreDns: v1.12.1}
- {minor: "1.35", endOfSupport: "2027-02-28", newestPatch: v1.35.9, coreDns: v1.13.1}
- {minor: "1.36", endOfSupport: "2027-06-28", newestPatch: v1.36.6}
- {minor: "1.37", endOfSupport: "2027-10-28", newestPatch: v1.37.2}
