apiVersion: batch/v1
kind: CronJob
metadata:
  name: triage
spec:
  schedule: "0 8 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  # A late start is still useful for most of the day.
  startingDeadlineSeconds: 43200
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # Three times the `deadline` setting, and five minutes to start and to report. It covers
      # all the tries.
      activeDeadlineSeconds: 3900
      # Exit status 1 may pass. Four more tries outlast a two-minute restart of Airflow.
      backoffLimit: 4
      podFailurePolicy:
        rules:
          # An evicted pod is replaced. Running twice files nothing twice.
          - action: Ignore
            onPodConditions:
              - type: DisruptionTarget
                status: "True"
          # Exit status 2 will not pass, and retrying a wrong password could lock the account.
          - action: FailJob
            onExitCodes:
              containerName: triage
              operator: In
              values: [2]
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          # A Service named triage-* would add TRIAGE_* variables, and unknown ones are refused.
          enableServiceLinks: false
          # On SIGTERM it finishes the write that it has begun, which may wait for a minute.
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
              args: [run]
              env:
                - name: TRIAGE_CONFIG
                  value: /etc/triage/triage.yaml
                - name: TRIAGE_SECRETS_DIR
                  value: /run/secrets/triage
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
                secretName: triage
                defaultMode: 0440
