version: v2
modules:
  - path: proto
  - path: internal/logpb
  - path: internal/cluster/peerpb
