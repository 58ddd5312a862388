{{- $name := include "refit.manager" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "refit.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas | int }}
  selector:
    matchLabels:
      {{- include "refit.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "refit.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- include "refit.pod" . | nindent 6 }}
        {{- with .Values.backups.claimName }}
        - name: backups
          persistentVolumeClaim: {claimName: {{ . | quote }}}
        {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "refit.selector" . | nindent 14 }}
      containers:
        - name: manager
          {{- include "refit.container" . | nindent 10 }}
            {{- if .Values.backups.claimName }}
            - {name: backups, mountPath: /backups}
            {{- end }}
          command: [refit, manager]
          args:
            - --leader-elect
            - --lease-name={{ $name }}
            - --lease-namespace=$(POD_NAMESPACE)
            - --pod-name=$(POD_NAME)
            - --monitor-listen=0.0.0.0:8782
            - {{ printf "--log-format=%s" .Values.log.format | quote }}
            {{- with .Values.shard.namespace }}
            - {{ printf "--namespace=%v" . | quote }}
            {{- end }}
            {{- with .Values.shard.watchFilter }}
            - {{ printf "--watch-filter=%v" . | quote }}
            {{- end }}
            {{- if .Values.shard.releases }}
            - --with-releases
            {{- end }}
            {{- with .Values.proofs.url }}
            - {{ printf "--proof-url=%s" . | quote }}
            {{- end }}
            {{- if .Values.hooks }}
            - --hooks-url=https://{{ $name }}-hooks.$(POD_NAMESPACE).svc:8781
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: RUST_LOG, value: {{ .Values.log.level | quote }}}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: proofs, containerPort: 8780}
            - {name: hooks, containerPort: 8781}
            - {name: monitor, containerPort: 8782}
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: monitor}
            timeoutSeconds: 5
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "refit.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "refit.selector" . | nindent 6 }}
{{- end }}
