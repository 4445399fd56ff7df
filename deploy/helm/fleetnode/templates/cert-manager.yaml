{{- if and (include "fleetnode.tls" .) (eq .Values.tls.source "cert-manager") }}
{{- $name := include "fleetnode.name" . }}
{{- $issuer := .Values.tls.issuerRef | default (dict "name" (print $name "-ca")) }}
{{- $hours := mul .Values.tls.days 24 }}
{{- if not .Values.tls.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "fleetnode.metadata" (list . "-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "fleetnode.metadata" (list . "-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: fleetnode authority
  secretName: {{ $name }}-ca
  # It outlasts what it signs, and keeps its key, so that a renewal breaks no trust.
  duration: {{ max 175200 (mul $hours 2) }}h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "fleetnode.metadata" (list . "-ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "fleetnode.metadata" (list . "-tls") | nindent 2 }}
spec:
  commonName: fleetnode
  dnsNames: [{{ include "fleetnode.host" . }}]
  secretName: {{ $name }}-tls
  duration: {{ $hours }}h
  privateKey: {algorithm: ECDSA}
  # A standby is the leader's client.
  usages: [digital signature, server auth, client auth]
  issuerRef: {{ toJson $issuer }}
{{- if include "fleetnode.grpc" . }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "fleetnode.metadata" (list . "-client" .Values.clusterAutoscaler.namespace) | nindent 2 }}
spec:
  commonName: cluster-autoscaler
  secretName: {{ $name }}-client
  duration: {{ $hours }}h
  privateKey: {algorithm: ECDSA}
  usages: [digital signature, client auth]
  issuerRef: {{ toJson $issuer }}
{{- end }}
{{- end }}
