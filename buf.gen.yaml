version: v2
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: .
    opt: module=github.com/weirmq/weir
  - local: [go, run, connectrpc.com/connect/v2/cmd/protoc-gen-connect-go]
    out: .
    opt: [module=github.com/weirmq/weir, package_suffix]
