{{- define "refit.manager" -}}
{{ .Release.Name | trunc 48 | trimSuffix "-" }}-manager
{{- end }}

{{- define "refit.selector" -}}
app.kubernetes.io/name: refit
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "refit.labels" -}}
{{ include "refit.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
cluster.x-k8s.io/provider: infrastructure-refit
{{- end }}

{{- define "refit.metadata" -}}
name: {{ include "refit.manager" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "refit.labels" . | nindent 2 }}
{{- end }}

{{- define "refit.pod" -}}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
volumes:
  # The hosts driver gives ssh its key as a file.
  - name: tmp
    emptyDir: {medium: Memory, sizeLimit: 16Mi}
{{- end }}

{{- define "refit.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
{{- end }}
