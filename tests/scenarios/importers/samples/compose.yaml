x-backend: &backend
  restart: always
  depends_on: [db]

services:
  web:
    image: shop/web
    depends_on:
      api:
        condition: service_healthy
  api:
    <<: *backend
    image: shop/api
    links: ["cache:redis"]
    environment:
      DB_PASSWORD: hunter2
  worker:
    <<: *backend
    image: shop/worker
  db:
    image: postgres
  cache:
    image: redis
