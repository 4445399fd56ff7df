{{- if and .Values.fleetScalers.enabled .Values.fleetScalers.installCRD }}
{{- /* A template, since Helm never upgrades crds/. It is kept, since it would take every FleetScaler with it. */}}
{{- with .Files.Get "files/fleetscalers.yaml" | fromYaml }}
{{- $_ := merge .metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- toYaml . }}
{{- end }}
{{- end }}
