{{/*
Sets .certificates, once for each render, to the base64 files of the Secret NAME-tls: those in
the cluster, or else new ones. The authority's key is dropped, so it never signs a third certificate.
*/}}
{{- define "fleetnode.certificates" -}}
{{- if not (hasKey . "certificates") -}}
  {{- $files := (lookup "v1" "Secret" .Release.Namespace (include "fleetnode.tlsSecret" .)).data | default dict -}}
  {{- $files = pick $files "ca.crt" "tls.crt" "tls.key" "client.crt" "client.key" -}}
  {{- if ne (len $files) 5 -}}
    {{- $days := int .Values.tls.days -}}
    {{- $host := include "fleetnode.host" . -}}
    {{- $ca := genCAWithKey "fleetnode authority" $days (genPrivateKey "ecdsa") -}}
    {{- $server := genSignedCertWithKey "fleetnode" nil (list $host) $days $ca (genPrivateKey "ecdsa") -}}
    {{- $client := genSignedCertWithKey "cluster-autoscaler" nil nil $days $ca (genPrivateKey "ecdsa") -}}
    {{- range $file, $pem := dict "ca.crt" $ca.Cert "tls.crt" $server.Cert "tls.key" $server.Key "client.crt" $client.Cert "client.key" $client.Key -}}
      {{- $_ := set $files $file (b64enc $pem) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set . "certificates" $files -}}
{{- end -}}
{{- end -}}
