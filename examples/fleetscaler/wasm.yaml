# Downloads an Extism plugin once, and calls its export "scale" at every sync.
apiVersion: fleetnode.dev/v1alpha1
kind: FleetScaler
metadata:
  name: renderer
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: renderer}
  allocatedSelector:
    matchLabels: {busy: "true"}
  policy:
    type: Wasm
    wasm:
      function: scale
      config: {spare: "5"}
      from:
        url:
          service: {name: modules, namespace: default, path: sizer.wasm, port: 8000}
      # hash: the output of `sha256sum sizer.wasm`, to run no other module
