version: v2
modules:
  - path: proto
  - path: internal/logpb
