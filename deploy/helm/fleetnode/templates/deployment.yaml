{{- $any := .Values.ipv6 | ternary "[::]" "0.0.0.0" -}}
{{- $tls := include "fleetnode.tls" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "fleetnode.metadata" (list . "") | nindent 2 }}
  annotations:
    fleetnode.dev/follow: "false"
spec:
  replicas: {{ .Values.dryRun | ternary (min 1 .Values.replicas) .Values.replicas }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "fleetnode.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "fleetnode.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $evictable := dict "cluster-autoscaler.kubernetes.io/safe-to-evict" "true" }}
        {{- mergeOverwrite $evictable .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "fleetnode.pod" . | nindent 6 }}
      # A leader finishes the changes that it began before it hands over.
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "fleetnode.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: fleetnode
          {{- include "fleetnode.container" . | nindent 10 }}
          args:
            - run
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            - --http-address={{ $any }}:8087
            {{- if .Values.monitoring.fleetNames }}
            - --metrics-fleet-names
            {{- end }}
            {{- if include "fleetnode.grpc" . }}
            - --grpc-address={{ $any }}:8086
            - --tls-cert=/etc/fleetnode/tls.crt
            - --tls-key=/etc/fleetnode/tls.key
            - --tls-client-ca=/etc/fleetnode/ca.crt
            {{- end }}
            {{- if include "fleetnode.webhook" . }}
            - --webhook-address={{ $any }}:8443
            - --webhook-tls-cert=/etc/fleetnode/tls.crt
            - --webhook-tls-key=/etc/fleetnode/tls.key
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: FLEETNODE_ADVERTISE_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            {{- include "fleetnode.env" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 8087}
            {{- if include "fleetnode.grpc" . }}
            - {name: grpc, containerPort: 8086}
            {{- end }}
            {{- if include "fleetnode.webhook" . }}
            - {name: webhook, containerPort: 8443}
            {{- end }}
          {{- if or (include "fleetnode.grpc" .) (include "fleetnode.webhook" .) }}
          # The Service sends calls here for a moment after the pod is told to go.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if or $tls .Values.extraVolumeMounts }}
          volumeMounts:
            {{- if $tls }}
            - {name: tls, mountPath: /etc/fleetnode, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
      {{- if or $tls .Values.extraVolumes }}
      volumes:
        {{- if $tls }}
        - name: tls
          secret:
            secretName: {{ include "fleetnode.tlsSecret" . | quote }}
            defaultMode: 288 # 0440
            items:
              - {key: tls.crt, path: tls.crt}
              - {key: tls.key, path: tls.key}
              {{- if include "fleetnode.grpc" . }}
              - {key: ca.crt, path: ca.crt}
              {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
