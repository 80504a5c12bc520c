#include "tvm_acl_pool.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct {
  tvm_acl_pool pool;
  pthread_mutex_t turn; /* held for a whole run */
  pthread_mutex_t lock; /* guards all below */
  pthread_cond_t posted, finished;
  void (*task)(void *, int);
  void *job;
  int count, next, done, closing;
  int workers;
  pthread_t threads[];
} State;

/* Takes tasks until none is left. Called, and returns, with the lock held. */
static void drain(State *s) {
  while (s->next < s->count) {
    int index = s->next++;
    pthread_mutex_unlock(&s->lock);
    s->task(s->job, index);
    pthread_mutex_lock(&s->lock);
    if (++s->done == s->count) pthread_cond_signal(&s->finished);
  }
}

static void *work(void *state) {
  State *s = (State *)state;
  pthread_mutex_lock(&s->lock);
  for (drain(s); !s->closing; drain(s)) pthread_cond_wait(&s->posted, &s->lock);
  pthread_mutex_unlock(&s->lock);
  return NULL;
}

static void run(void *state, void (*task)(void *, int), void *job, int count) {
  State *s = (State *)state;
  pthread_mutex_lock(&s->turn);
  pthread_mutex_lock(&s->lock);
  s->task = task, s->job = job, s->count = count, s->next = s->done = 0;
  pthread_cond_broadcast(&s->posted);
  drain(s);
  while (s->done < count) pthread_cond_wait(&s->finished, &s->lock);
  pthread_mutex_unlock(&s->lock);
  pthread_mutex_unlock(&s->turn);
}

tvm_acl_pool *tvm_acl_pool_create(int threads) {
  if (threads < 1) return NULL;
  State *s = (State *)calloc(1, sizeof *s + (size_t)threads * sizeof(pthread_t));
  if (!s) return NULL;
  s->pool.context = s, s->pool.run = run;
  pthread_mutex_init(&s->turn, NULL);
  pthread_mutex_init(&s->lock, NULL);
  pthread_cond_init(&s->posted, NULL);
  pthread_cond_init(&s->finished, NULL);
  for (; s->workers < threads - 1; s->workers++) {
    if (pthread_create(&s->threads[s->workers], NULL, work, s)) {
      tvm_acl_pool_destroy(&s->pool);
      return NULL;
    }
  }
  return &s->pool;
}

void tvm_acl_pool_destroy(tvm_acl_pool *pool) {
  if (!pool) return;
  State *s = (State *)pool->context;
  pthread_mutex_lock(&s->lock);
  s->closing = 1;
  pthread_cond_broadcast(&s->posted);
  pthread_mutex_unlock(&s->lock);
  for (int i = 0; i < s->workers; i++) pthread_join(s->threads[i], NULL);
  pthread_cond_destroy(&s->finished);
  pthread_cond_destroy(&s->posted);
  pthread_mutex_destroy(&s->lock);
  pthread_mutex_destroy(&s->turn);
  free(s);
}
