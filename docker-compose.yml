# docker compose up        on a machine with an NVIDIA card
# docker compose up cpu    on any other
x-service: &service
  ports:
    - "${EVENTCUT_HOST:-127.0.0.1}:${EVENTCUT_PORT:-8000}:8000"
  volumes:
    - ./models:/models:ro
    - engines:/cache
  environment:
    - EVENTCUT_API_KEY
    - EVENTCUT_BACKEND
    - EVENTCUT_MODEL
  init: true
  restart: unless-stopped
  stop_grace_period: 5m  # Requests in flight are finished first.

services:
  gpu:
    <<: *service
    build:
      context: .
      target: gpu
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu, compute, utility, video]  # NVDEC needs `video`.

  cpu:
    <<: *service
    profiles: [cpu]
    build:
      context: .
      target: cpu

volumes:
  engines:
