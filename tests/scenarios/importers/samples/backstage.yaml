apiVersion: backstage.io/v1alpha1
kind: System
metadata:
  name: shop
spec:
  owner: shop
---
apiVersion: backstage.io/v1alpha1
kind: Component
metadata:
  name: web
spec:
  owner: shop
  dependsOn:
    - component:api
---
apiVersion: backstage.io/v1alpha1
kind: Component
metadata:
  name: api
spec:
  owner: shop
  dependsOn:
    - resource:db
    - resource:default/cache
---
apiVersion: backstage.io/v1alpha1
kind: Component
metadata:
  name: worker
spec:
  owner: shop
  dependsOn:
    - resource:db
---
apiVersion: backstage.io/v1alpha1
kind: Resource
metadata:
  name: db
spec:
  owner: shop
---
apiVersion: backstage.io/v1alpha1
kind: Resource
metadata:
  name: cache
spec:
  owner: shop
