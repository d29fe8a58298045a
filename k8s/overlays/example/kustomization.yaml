apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: triage

resources:
  - ../../base
  - namespace.yaml

# To clear after fixes with nobody at the keyboard, see docs/how-to/clear-unattended.md.
# components:
#   - ../../clear

images:
  - name: triage
    newName: registry.example.com/triage
    newTag: 0.2.0

configMapGenerator:
  - name: triage
    behavior: replace
    files:
      - triage.yaml

patches:
  # After the night's DAGs, and before their owners start work.
  - patch: |
      apiVersion: batch/v1
      kind: CronJob
      metadata:
        name: triage
      spec:
        schedule: "30 7 * * *"
        timeZone: America/Toronto
