# An overlay lists this under `components`. It shares the daily job's image and triage.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - cronjob.yaml

labels:
  - pairs:
      app.kubernetes.io/name: triage
    includeTemplates: true
