apiVersion: batch/v1
kind: CronJob
metadata:
  name: triage-clear
spec:
  schedule: "10,40 * * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 600
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # The next call carries on from wherever this one stops, so it is not retried either.
      activeDeadlineSeconds: 1500
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          # A Service named triage-* would add TRIAGE_* variables, and unknown ones are refused.
          enableServiceLinks: false
          # On SIGTERM it tells the bugs what it has cleared, which may wait for a minute.
          terminationGracePeriodSeconds: 120
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: triage
              image: triage
              command: [triage]
              args: [clear, --fixed, --transient, --yes]
              env:
                - name: TRIAGE_CONFIG
                  value: /etc/triage/triage.yaml
                - name: TRIAGE_SECRETS_DIR
                  value: /run/secrets/triage
                # Its own account, so that the daily job's stays read-only.
                - name: TRIAGE_AIRFLOW__USERNAME
                  value: triage-clear
                - name: TRIAGE_LOG_FORMAT
                  value: json
              volumeMounts:
                - name: settings
                  mountPath: /etc/triage
                  readOnly: true
                - name: secrets
                  mountPath: /run/secrets/triage
                  readOnly: true
              resources:
                requests:
                  cpu: 100m
                  memory: 256Mi
                limits:
                  cpu: "1"
                  memory: 1Gi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
          volumes:
            - name: settings
              configMap:
                name: triage
            - name: secrets
              secret:
                secretName: triage-clear
                defaultMode: 0440
