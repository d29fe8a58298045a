# The example, for an Airflow that takes tokens from an OAuth provider. Copy
# docs/examples/get_token.py into this folder, and make the Secret `triage-oauth` with the key
# `client-secret`. The Secret `triage` then needs no airflow__password.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: triage

resources:
  - ../example

configMapGenerator:
  - name: triage
    behavior: merge
    files:
      - get_token.py

patches:
  - patch: |
      apiVersion: batch/v1
      kind: CronJob
      metadata:
        name: triage
        namespace: triage
      spec:
        jobTemplate:
          spec:
            template:
              spec:
                containers:
                  - name: triage
                    env:
                      - name: TRIAGE_AIRFLOW__TOKEN_COMMAND
                        value: >-
                          python /etc/triage/get_token.py https://sso.example.com/oauth/token
                          triage /run/secrets/oauth/client-secret audience=airflow
                    volumeMounts:
                      # An unknown file in /run/secrets/triage would be an error.
                      - name: oauth
                        mountPath: /run/secrets/oauth
                        readOnly: true
                volumes:
                  - name: oauth
                    secret:
                      secretName: triage-oauth
                      defaultMode: 0440
