apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: main
          env:
            - name: API_URL
              value: http://api:8080/v1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - name: main
          env:
            - name: DATABASE_URL
              value: postgres://shop:hunter2@db/shop
            - name: CACHE_HOST
              value: cache
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - name: main
          env:
            - name: DB_ADDR
              value: db.default.svc.cluster.local:5432
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
        - name: main
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  template:
    metadata:
      labels: {app: cache}
    spec:
      containers:
        - name: main
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: {app: api}
---
apiVersion: v1
kind: Service
metadata:
  name: db
spec:
  selector: {app: db}
---
apiVersion: v1
kind: Service
metadata:
  name: cache
spec:
  selector: {app: cache}
