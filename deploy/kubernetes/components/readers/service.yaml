# Used only to discover and scrape the readers.
apiVersion: v1
kind: Service
metadata:
  name: sigsift-reader
  labels:
    app.kubernetes.io/name: sigsift
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: sigsift
    app.kubernetes.io/component: reader
  ports:
    - name: http
      port: 9464
      targetPort: http
