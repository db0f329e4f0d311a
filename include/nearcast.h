/*
 * nearcast: Redis Pub/Sub as a library. Generated from the ffi crate by `make header`.
 *
 * Errors.     A call that can fail returns NEARCAST_OK (0) or another nearcast_status, and then
 *             nearcast_last_error() names the cause. A NULL handle is an error, never a crash.
 * Ownership.  A handle that comes back through a `T **` is yours: pass it once to its `_free`,
 *             which accepts NULL. It is set to NULL on failure. Handles may be freed in any order,
 *             but not while another thread uses them. What comes back as `const` is borrowed.
 *             No call keeps a pointer that you passed to it.
 * Bytes.      Names and payloads are a pointer and a length, and may hold any byte. The pointer
 *             may be NULL if the length is 0. A `const char *` with no length is UTF-8 ending in NUL.
 * Time.       `timeout_ms` is 0 to return at once, or negative to wait for ever. A signal does
 *             not end a wait.
 * Threads.    Each handle's type says which threads may use it. No call is async-signal-safe.
 * Fork.       A child may go on using the clients that it inherits, and the subscribers that no
 *             other thread was reading at the fork.
 */

#ifndef NEARCAST_H
#define NEARCAST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * The version of this header. nearcast_version() gives the library's.
 */
#define NEARCAST_VERSION "0.3.0"

/**
 * What a poll loop waits on: a descriptor, or on Windows a HANDLE for WaitForMultipleObjects().
 */
#ifdef _WIN32
typedef void *nearcast_fd;
#else
typedef int nearcast_fd;
#endif

/**
 * A gap's `count` when it is not known how many messages were lost.
 */
#define NEARCAST_LOST_UNKNOWN 18446744073709551615ull

/**
 * The outcome of a call. The numbers never change.
 */
typedef enum {
  /**
   * Success.
   */
  NEARCAST_OK = 0,
  /**
   * The call's `timeout_ms` ran out. It leaves nearcast_last_error() as it was.
   */
  NEARCAST_TIMEOUT = 1,
  /**
   * nearcast_interrupt() ended the wait.
   */
  NEARCAST_INTERRUPTED = 2,
  /**
   * The subscriber was closed.
   */
  NEARCAST_CLOSED = 3,
  /**
   * A pointer is NULL, or an argument or option is not acceptable.
   */
  NEARCAST_ERROR_ARGUMENT = 4,
  /**
   * The address cannot be parsed.
   */
  NEARCAST_ERROR_ADDRESS = 5,
  /**
   * A name or payload is over its limit.
   */
  NEARCAST_ERROR_TOO_LARGE = 6,
  /**
   * The operating system refused: a folder that cannot be used, no space, no descriptors.
   */
  NEARCAST_ERROR_IO = 7,
  /**
   * The bus's files are damaged, or have another format version.
   */
  NEARCAST_ERROR_FORMAT = 8,
  /**
   * The bus has as many processes as it can hold.
   */
  NEARCAST_ERROR_FULL = 9,
  /**
   * The server cannot be reached, or the link to it broke.
   */
  NEARCAST_ERROR_CONNECTION = 10,
  /**
   * The server refused the credentials.
   */
  NEARCAST_ERROR_AUTHENTICATION = 11,
  /**
   * The server did not answer in time.
   */
  NEARCAST_ERROR_SERVER_TIMEOUT = 12,
  /**
   * A command was refused. nearcast_last_error() is Redis's error reply.
   */
  NEARCAST_ERROR_RESPONSE = 13,
  /**
   * A bug in nearcast.
   */
  NEARCAST_ERROR_INTERNAL = 14,
  /**
   * The service has no responder, so the request was not handled.
   */
  NEARCAST_ERROR_NO_RESPONDER = 15,
  /**
   * A responder failed the request, dropped it, lost it or died.
   */
  NEARCAST_ERROR_RESPONDER = 16,
} nearcast_status;

/**
 * What a nearcast_reply holds.
 */
typedef enum {
  /**
   * No value, as for a key that does not exist.
   */
  NEARCAST_REPLY_NIL = 0,
  /**
   * A whole number: nearcast_reply_integer().
   */
  NEARCAST_REPLY_INTEGER = 1,
  /**
   * A short status such as "OK": nearcast_reply_string().
   */
  NEARCAST_REPLY_STATUS = 2,
  /**
   * Bytes: nearcast_reply_string().
   */
  NEARCAST_REPLY_STRING = 3,
  /**
   * A list: nearcast_reply_length() and nearcast_reply_element().
   */
  NEARCAST_REPLY_ARRAY = 4,
  /**
   * An error inside an array: nearcast_reply_string().
   */
  NEARCAST_REPLY_ERROR = 5,
} nearcast_reply_kind;

/**
 * What a nearcast_message is.
 */
typedef enum {
  /**
   * A message, with `channel` and `data`.
   */
  NEARCAST_KIND_MESSAGE = 0,
  /**
   * A message that matched a pattern, with `channel`, `pattern` and `data`.
   */
  NEARCAST_KIND_PMESSAGE = 1,
  /**
   * A shard channel's message, with `channel` and `data`.
   */
  NEARCAST_KIND_SMESSAGE = 2,
  /**
   * This and the next five confirm a change. `channel` is the channel or pattern, or NULL
   * when there was none to leave. `count` is how many subscriptions are held: channels and
   * patterns share a count, and shard channels have their own.
   */
  NEARCAST_KIND_SUBSCRIBE = 3,
  NEARCAST_KIND_PSUBSCRIBE = 4,
  NEARCAST_KIND_SSUBSCRIBE = 5,
  NEARCAST_KIND_UNSUBSCRIBE = 6,
  NEARCAST_KIND_PUNSUBSCRIBE = 7,
  NEARCAST_KIND_SUNSUBSCRIBE = 8,
  /**
   * The answer to nearcast_subscriber_ping(), with its `data`.
   */
  NEARCAST_KIND_PONG = 9,
  /**
   * Messages were lost at this point. `count` is how many, or NEARCAST_LOST_UNKNOWN.
   */
  NEARCAST_KIND_GAP = 10,
} nearcast_kind;

/**
 * An attachment to a bus. Any number of threads may use it at once.
 */
typedef struct nearcast_client nearcast_client;

/**
 * A stream's entry, or one attempt at a job. Any thread may use it. Its accessors treat NULL as empty.
 */
typedef struct nearcast_entry nearcast_entry;

/**
 * A stream's entries or its jobs: first those that it has, then each as it comes.
 *
 * Any number of threads may take jobs from it at once. One thread takes the entries of nearcast_follow().
 * A forked child must make its own.
 */
typedef struct nearcast_follower nearcast_follower;

/**
 * A request that a responder has received. Any thread may answer it, once.
 */
typedef struct nearcast_incoming nearcast_incoming;

/**
 * Serves a bus to Redis clients, on a thread of its own. Any thread may use it.
 */
typedef struct nearcast_listener nearcast_listener;

/**
 * A payload to fill in place. On local://, nearcast_loan_publish_and_free() hands a large one to its
 * readers with no copy.
 *
 * One thread at a time may use it.
 */
typedef struct nearcast_loan nearcast_loan;

/**
 * Settings for nearcast_connect_with(). Those in the address's query win over them.
 * One thread at a time may change them.
 */
typedef struct nearcast_options nearcast_options;

/**
 * Publishes and commands that never block, and that run in the order given. It is for poll
 * loops, and for sending a server many requests in one round trip.
 *
 * Each request leaves one result, which is kept until nearcast_pipeline_receive() or
 * nearcast_pipeline_flush() takes it. Those two also start the requests that had to wait.
 * One thread at a time may use a pipeline. A forked child may only free one that it inherits.
 */
typedef struct nearcast_pipeline nearcast_pipeline;

/**
 * A command's answer, shaped as in RESP2. It never changes, so any thread may read it.
 * Its accessors treat NULL as nil.
 */
typedef struct nearcast_reply nearcast_reply;

/**
 * One of a service's responders. Any number of threads may receive from it, and each request goes to one.
 * A forked child must make its own.
 */
typedef struct nearcast_responder nearcast_responder;

/**
 * Settings for nearcast_follow() and nearcast_jobs(). One thread at a time may change them.
 */
typedef struct nearcast_stream_options nearcast_stream_options;

/**
 * One stream of messages, confirmations, pongs and gap reports, in order.
 *
 * One thread at a time may call nearcast_receive(), nearcast_subscriber_fd() and
 * nearcast_subscriber_backlog(). Any thread may make the other calls meanwhile.
 */
typedef struct nearcast_subscriber nearcast_subscriber;

/**
 * The changes in some channels' numbers of subscribers. Any thread may use it. A forked child must make its own.
 */
typedef struct nearcast_watcher nearcast_watcher;

/**
 * One item of a subscriber's stream. A field that its kind does not use is NULL or 0.
 *
 * The bytes do not end in NUL, and a message's `data` is aligned to 8 bytes. They are valid until the
 * subscriber's next nearcast_receive(), or until it is freed.
 */
typedef struct {
  nearcast_kind kind;
  uint64_t count;
  const char *channel;
  size_t channel_len;
  const char *pattern;
  size_t pattern_len;
  const char *data;
  size_t data_len;
} nearcast_message;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The version of the library, such as "0.3.0".
 */
const char *nearcast_version(void);

/**
 * Joins the bus at `url`: "memory://name", "local://name", "redis://host:6379" and so on.
 * NULL or "" means $NEARCAST_URL, else "local://".
 *
 * A server is not contacted until the first command; nearcast_ping() tries it.
 */
nearcast_status nearcast_connect(const char *url, nearcast_client **client);

/**
 * Like nearcast_connect(), with a copy of `options`. NULL means the defaults.
 */
nearcast_status nearcast_connect_with(const char *url,
                                      const nearcast_options *options,
                                      nearcast_client **client);

/**
 * Frees a client. What was made from it keeps working.
 */
void nearcast_client_free(nearcast_client *client);

/**
 * Publishes to a channel. `receivers`, unless NULL, gets the number of deliveries.
 *
 * It blocks only while a reader catches up, or until a server answers.
 * nearcast_pipeline_publish() never blocks.
 */
nearcast_status nearcast_publish(const nearcast_client *client,
                                 const void *channel,
                                 size_t channel_len,
                                 const void *data,
                                 size_t data_len,
                                 uint64_t *receivers);

/**
 * Like nearcast_publish(), to a shard channel.
 */
nearcast_status nearcast_spublish(const nearcast_client *client,
                                  const void *channel,
                                  size_t channel_len,
                                  const void *data,
                                  size_t data_len,
                                  uint64_t *receivers);

/**
 * Checks that the bus answers.
 */
nearcast_status nearcast_ping(const nearcast_client *client);

/**
 * Runs a Redis command of `argc` words, such as {"SET", "job:1", "x", "EX", "30"}.
 *
 * `argv_len` has the words' lengths, or is NULL if each ends in NUL. `reply` may be NULL.
 * An error reply gives NEARCAST_ERROR_RESPONSE.
 */
nearcast_status nearcast_command(const nearcast_client *client,
                                 size_t argc,
                                 const char *const *argv,
                                 const size_t *argv_len,
                                 nearcast_reply **reply);

/**
 * Makes options that hold the defaults.
 */
nearcast_status nearcast_stream_options_new(nearcast_stream_options **options);

/**
 * Frees options. Followers keep their own copy.
 */
void nearcast_stream_options_free(nearcast_stream_options *options);

/**
 * Where nearcast_follow() starts: after an id, "0" for every entry, or "+" for the last entry on.
 * Default: entries that are added after the call.
 */
nearcast_status nearcast_stream_options_set_after(nearcast_stream_options *options, const char *after);

/**
 * Each entry goes to one member of this group. Default: none for nearcast_follow(), and "workers" for jobs.
 */
nearcast_status nearcast_stream_options_set_group(nearcast_stream_options *options,
                                                  const void *group,
                                                  size_t group_len);

/**
 * This member's name, which no other live member may have. Default: a unique one.
 */
nearcast_status nearcast_stream_options_set_consumer(nearcast_stream_options *options,
                                                     const void *consumer,
                                                     size_t consumer_len);

/**
 * How long after this member dies or freezes its entries go to another. Default: 10,000.
 */
nearcast_status nearcast_stream_options_set_claim_after(nearcast_stream_options *options, uint64_t ms);

/**
 * After this many attempts, a job moves to the stream NAME:dead. Default: 10.
 */
nearcast_status nearcast_stream_options_set_max_attempts(nearcast_stream_options *options, uint32_t attempts);

/**
 * Whether finished jobs stay in the stream. Default: false.
 */
nearcast_status nearcast_stream_options_set_keep(nearcast_stream_options *options, bool keep);

/**
 * Follows the stream at `key`, which need not exist yet. `options` may be NULL.
 * In a group, an entry is acknowledged when the next is asked for.
 */
nearcast_status nearcast_follow(const nearcast_client *client,
                                const void *key,
                                size_t key_len,
                                const nearcast_stream_options *options,
                                nearcast_follower **follower);

/**
 * Works on the stream at `key` as a queue of jobs. `options` may be NULL.
 * Each job goes to one worker, until that settles it or dies.
 */
nearcast_status nearcast_jobs(const nearcast_client *client,
                              const void *key,
                              size_t key_len,
                              const nearcast_stream_options *options,
                              nearcast_follower **follower);

/**
 * Takes the next entry or job. Returns NEARCAST_TIMEOUT if none comes within `timeout_ms`, and
 * NEARCAST_CLOSED once the follower is closed.
 *
 * Where entries were lost before they were read, it returns NEARCAST_OK with no entry. `lost`, unless NULL,
 * then gets how many or NEARCAST_LOST_UNKNOWN, and otherwise 0.
 */
nearcast_status nearcast_follower_next(const nearcast_follower *follower,
                                       int timeout_ms,
                                       nearcast_entry **entry,
                                       uint64_t *lost);

/**
 * Ends every wait and takes no more, from any thread. Jobs that are running keep their leases and can be settled.
 */
nearcast_status nearcast_follower_close(const nearcast_follower *follower);

/**
 * Closes and frees. A group gets back the last entry of nearcast_follow(), unless the next was asked for.
 */
void nearcast_follower_free(nearcast_follower *follower);

/**
 * The id, such as "1700000000000-0". It lives as long as the entry.
 */
const char *nearcast_entry_id(const nearcast_entry *entry);

/**
 * The value of the first field called `name`, or NULL. `len`, unless NULL, gets its length.
 * The bytes do not end in NUL, and live as long as the entry.
 */
const char *nearcast_entry_field(const nearcast_entry *entry, const void *name, size_t name_len, size_t *len);

/**
 * The fields' names and values in turn, from index 0, or NULL past the last. It is otherwise as nearcast_entry_field().
 */
const char *nearcast_entry_word(const nearcast_entry *entry,
                                size_t index,
                                size_t *len);

/**
 * Frees an entry. A job that has not been settled is tried again.
 */
void nearcast_entry_free(nearcast_entry *entry);

/**
 * Which attempt at a job this is, from 1. It is 0 for what is no job.
 */
uint64_t nearcast_job_attempt(const nearcast_entry *job);

/**
 * Says that the job is done. Only the first call that settles a job counts.
 */
nearcast_status nearcast_job_ack(const nearcast_entry *job);

/**
 * Has the job tried again after `delay_ms`. If that is negative, the pause is a second after the first
 * attempt, and doubles up to a minute. After its last attempt, the job moves to NAME:dead instead.
 */
nearcast_status nearcast_job_retry(const nearcast_entry *job, int delay_ms);

/**
 * Lets Redis clients use `client`'s bus through a TCP port; 0 takes a free one.
 *
 * `bind` is an address or host name, or NULL for 127.0.0.1. `password` may be NULL only on loopback.
 */
nearcast_status nearcast_serve(const nearcast_client *client,
                               const char *bind,
                               uint16_t port,
                               const char *password,
                               nearcast_listener **listener);

/**
 * Like nearcast_serve(), through a Unix socket that only this user can connect to.
 */
nearcast_status nearcast_serve_unix(const nearcast_client *client,
                                    const char *socket_path,
                                    const char *password,
                                    nearcast_listener **listener);

/**
 * Where clients connect, as a redis:// or unix:// URL. It lives as long as the listener.
 */
const char *nearcast_listener_address(const nearcast_listener *listener);

/**
 * The TCP port, or 0 for a Unix socket.
 */
uint16_t nearcast_listener_port(const nearcast_listener *listener);

/**
 * Closes the socket and every connection, and frees the listener.
 */
void nearcast_listener_free(nearcast_listener *listener);

/**
 * Makes a loan of `size` bytes, which at first are those of an earlier message, or zeros. It never waits.
 */
nearcast_status nearcast_loan_new(const nearcast_client *client, size_t size, nearcast_loan **loan);

/**
 * Where to write the payload, aligned to 8 bytes. NULL if `loan` is NULL or empty.
 *
 * Do not use the pointer once the loan has been freed, or this has been called again.
 * After a fork, this gives a private copy, which can be changed and published.
 */
void *nearcast_loan_data(nearcast_loan *loan);

/**
 * Like nearcast_publish(), on the client that made the loan. It publishes a copy, so the loan may be
 * changed and published again. It must still be freed.
 */
nearcast_status nearcast_loan_publish(const nearcast_loan *loan,
                                      const void *channel,
                                      size_t channel_len,
                                      uint64_t *receivers);

/**
 * Publishes the loan itself, with no copy where the bus allows. The loan is freed, even on failure.
 */
nearcast_status nearcast_loan_publish_and_free(nearcast_loan *loan,
                                               const void *channel,
                                               size_t channel_len,
                                               uint64_t *receivers);

/**
 * Frees a loan, whether or not it was published.
 */
void nearcast_loan_free(nearcast_loan *loan);

/**
 * Makes options that hold the defaults.
 */
nearcast_status nearcast_options_new(nearcast_options **options);

/**
 * Frees options. Clients keep their own copy.
 */
void nearcast_options_free(nearcast_options *options);

/**
 * Unread bytes that each subscriber holds before messages are dropped and counted. Default: 128 MiB.
 */
nearcast_status nearcast_options_set_mailbox_limit(nearcast_options *options, size_t bytes);

/**
 * Unread bytes that all of this process's subscribers on the bus hold together. Default: 1 GiB.
 */
nearcast_status nearcast_options_set_memory_limit(nearcast_options *options, size_t bytes);

/**
 * Whether publishers slow down for a reader that has fallen behind. Default: true.
 */
nearcast_status nearcast_options_set_pacing(nearcast_options *options, bool pacing);

/**
 * Each subscriber keeps only this many of the newest unread messages of each channel. What they
 * replace is no gap. 0 is refused. Default: all are kept.
 */
nearcast_status nearcast_options_set_keep_latest(nearcast_options *options, size_t messages);

/**
 * The database of key commands, unless the address names one. Default: 0.
 */
nearcast_status nearcast_options_set_db(nearcast_options *options, uint32_t db);

/**
 * Has every write to a key be on disk before it is acknowledged. It needs a local:// folder on a
 * disk, whose store is then durable for all who use it. Default: false.
 */
nearcast_status nearcast_options_set_durable(nearcast_options *options, bool durable);

/**
 * A server's ACL user, unless the address names one. NULL means none.
 */
nearcast_status nearcast_options_set_username(nearcast_options *options, const char *username);

/**
 * A server's password, unless the address has one. NULL means none.
 * Connecting to memory:// or local:// with a username, a password or TLS is refused.
 */
nearcast_status nearcast_options_set_password(nearcast_options *options, const char *password);

/**
 * Turns TLS on, as rediss:// does. Each argument is the path of a PEM file, or NULL:
 * the roots to trust in place of the system's, the client's certificate chain, and its key.
 */
nearcast_status nearcast_options_set_tls(nearcast_options *options,
                                         const char *ca_file,
                                         const char *certificate_file,
                                         const char *key_file);

/**
 * Turns TLS on and accepts any server certificate, which lets others pose as the server.
 */
nearcast_status nearcast_options_set_tls_insecure(nearcast_options *options);

/**
 * The name that a server's CLIENT LIST shows. NULL means none.
 */
nearcast_status nearcast_options_set_client_name(nearcast_options *options, const char *name);

/**
 * The longest wait for a connection to a server. 0 means the default.
 */
nearcast_status nearcast_options_set_connect_timeout(nearcast_options *options, uint32_t ms);

/**
 * The longest wait for a server's reply. 0, the default, waits as long as the link is alive.
 */
nearcast_status nearcast_options_set_response_timeout(nearcast_options *options, uint32_t ms);

/**
 * How often a quiet link to a server is checked. 0 means the default.
 */
nearcast_status nearcast_options_set_heartbeat(nearcast_options *options, uint32_t ms);

/**
 * Makes an empty pipeline.
 */
nearcast_status nearcast_pipeline_new(const nearcast_client *client, nearcast_pipeline **pipeline);

/**
 * Frees a pipeline. Requests that have not finished may never run, so flush it first.
 */
void nearcast_pipeline_free(nearcast_pipeline *pipeline);

/**
 * Publishes without blocking: at once if it can, and else later, from a copy.
 * Its result is the number of deliveries, or the reason that it failed.
 */
nearcast_status nearcast_pipeline_publish(nearcast_pipeline *pipeline,
                                          const void *channel,
                                          size_t channel_len,
                                          const void *data,
                                          size_t data_len);

/**
 * Like nearcast_pipeline_publish(), to a shard channel.
 */
nearcast_status nearcast_pipeline_spublish(nearcast_pipeline *pipeline,
                                           const void *channel,
                                           size_t channel_len,
                                           const void *data,
                                           size_t data_len);

/**
 * Like nearcast_command(), without blocking. Its result is the command's reply.
 *
 * MULTI, EXEC and DISCARD work as on a connection to Redis. The commands and publishes between
 * them have the result QUEUED, and EXEC's is the array of their replies, or why none of them ran.
 */
nearcast_status nearcast_pipeline_command(nearcast_pipeline *pipeline,
                                          size_t argc,
                                          const char *const *argv,
                                          const size_t *argv_len);

/**
 * Takes the oldest result: NEARCAST_OK and a reply, or the error of that one request.
 * Returns NEARCAST_TIMEOUT if it is not ready within `timeout_ms`, and at once if none is pending.
 *
 * `reply` may be NULL. The reply is borrowed until the next call on this pipeline.
 */
nearcast_status nearcast_pipeline_receive(nearcast_pipeline *pipeline,
                                          int timeout_ms,
                                          const nearcast_reply **reply);

/**
 * Takes and discards results until none is pending, or else returns NEARCAST_TIMEOUT.
 * It stops at a request that failed and returns its error; call it again for the rest.
 *
 * `receivers`, unless NULL, gets the sum of the integers that this call discarded.
 */
nearcast_status nearcast_pipeline_flush(nearcast_pipeline *pipeline, int timeout_ms, uint64_t *receivers);

/**
 * How many requests have a result that has not been taken, or none yet. There is no limit, so
 * a sender that can outrun its readers should watch this.
 */
size_t nearcast_pipeline_pending(const nearcast_pipeline *pipeline);

/**
 * A descriptor to watch for reading, which lasts as long as the pipeline. Do not read or close it.
 * Receive or flush when it is readable, or when nearcast_pipeline_retry_ms() has passed.
 */
nearcast_status nearcast_pipeline_fd(nearcast_pipeline *pipeline, nearcast_fd *fd);

/**
 * The timeout for a poll loop's next wait: how long until a publish that waits for a slow reader
 * should be tried again, or -1 if none waits.
 */
int nearcast_pipeline_retry_ms(const nearcast_pipeline *pipeline);

/**
 * An array of the channels that have a subscriber and match `pattern`. NULL matches all.
 */
nearcast_status nearcast_pubsub_channels(const nearcast_client *client,
                                         const void *pattern,
                                         size_t pattern_len,
                                         nearcast_reply **reply);

/**
 * Like nearcast_pubsub_channels(), for shard channels.
 */
nearcast_status nearcast_pubsub_shardchannels(const nearcast_client *client,
                                              const void *pattern,
                                              size_t pattern_len,
                                              nearcast_reply **reply);

/**
 * How many subscribe to exactly this channel. Patterns do not count.
 */
nearcast_status nearcast_pubsub_numsub(const nearcast_client *client,
                                       const void *channel,
                                       size_t channel_len,
                                       uint64_t *count);

/**
 * Like nearcast_pubsub_numsub(), for a shard channel.
 */
nearcast_status nearcast_pubsub_shardnumsub(const nearcast_client *client,
                                            const void *channel,
                                            size_t channel_len,
                                            uint64_t *count);

/**
 * How many different patterns have a subscriber.
 */
nearcast_status nearcast_pubsub_numpat(const nearcast_client *client, uint64_t *count);

/**
 * Waits until nearcast_pubsub_numsub() reaches `count`. Returns NEARCAST_TIMEOUT if it does not.
 */
nearcast_status nearcast_wait_for_subscribers(const nearcast_client *client,
                                              const void *channel,
                                              size_t channel_len,
                                              uint64_t count,
                                              int timeout_ms);

/**
 * A string of JSON that describes the bus, as `nearcast top --json` prints it. It blocks for a
 * second if a process is paused. A library that was made with SMALL=1 refuses it.
 */
nearcast_status nearcast_stats(const nearcast_client *client, nearcast_reply **reply);

/**
 * Which accessor reads the reply.
 */
nearcast_reply_kind nearcast_reply_type(const nearcast_reply *reply);

/**
 * The number, or 0 for another kind of reply.
 */
int64_t nearcast_reply_integer(const nearcast_reply *reply);

/**
 * The bytes of a string, status or error, followed by a NUL; or NULL for another kind of reply.
 * `len`, unless NULL, gets their number without the NUL. They live as long as the reply.
 */
const char *nearcast_reply_string(const nearcast_reply *reply, size_t *len);

/**
 * How many elements an array has, or 0 for another kind of reply.
 */
size_t nearcast_reply_length(const nearcast_reply *reply);

/**
 * An array's element, which lives as long as the array; or NULL past its end.
 */
const nearcast_reply *nearcast_reply_element(const nearcast_reply *reply, size_t index);

/**
 * Frees a reply and its elements.
 */
void nearcast_reply_free(nearcast_reply *reply);

/**
 * Sends `data` to one of the service's responders, and gives its reply as a string.
 *
 * Returns NEARCAST_ERROR_NO_RESPONDER if there is none, NEARCAST_ERROR_RESPONDER if it fails the
 * request, drops it, loses it or dies, and NEARCAST_TIMEOUT if no reply comes within `timeout_ms`.
 */
nearcast_status nearcast_request(const nearcast_client *client,
                                 const void *service,
                                 size_t service_len,
                                 const void *data,
                                 size_t data_len,
                                 int timeout_ms,
                                 nearcast_reply **reply);

/**
 * Sends `data` to one of the service's responders, and waits for no reply.
 */
nearcast_status nearcast_dispatch(const nearcast_client *client,
                                  const void *service,
                                  size_t service_len,
                                  const void *data,
                                  size_t data_len);

/**
 * Like nearcast_request(), with no copy where the bus allows. The loan is freed, even on failure.
 */
nearcast_status nearcast_loan_request_and_free(nearcast_loan *loan,
                                               const void *service,
                                               size_t service_len,
                                               int timeout_ms,
                                               nearcast_reply **reply);

/**
 * Like nearcast_dispatch(), with no copy where the bus allows. The loan is freed, even on failure.
 */
nearcast_status nearcast_loan_dispatch_and_free(nearcast_loan *loan, const void *service, size_t service_len);

/**
 * Waits until the service has `count` responders. Returns NEARCAST_TIMEOUT if it does not.
 */
nearcast_status nearcast_wait_for_responders(const nearcast_client *client,
                                             const void *service,
                                             size_t service_len,
                                             uint64_t count,
                                             int timeout_ms);

/**
 * Makes a responder of the service, which is reachable when this returns.
 */
nearcast_status nearcast_responder_new(const nearcast_client *client,
                                       const void *service,
                                       size_t service_len,
                                       nearcast_responder **responder);

/**
 * Gives the next request. Returns NEARCAST_TIMEOUT if none comes within `timeout_ms`.
 *
 * NEARCAST_ERROR_RESPONDER is a warning that requests were lost or malformed. The rest still come.
 */
nearcast_status nearcast_responder_receive(const nearcast_responder *responder,
                                           int timeout_ms,
                                           nearcast_incoming **request);

/**
 * Has every receive return NEARCAST_CLOSED. Requests that were not received go to the other responders,
 * and those that were can still be answered.
 */
nearcast_status nearcast_responder_close(const nearcast_responder *responder);

/**
 * Closes and frees.
 */
void nearcast_responder_free(nearcast_responder *responder);

/**
 * What the caller sent, valid until the request is freed. It does not end in NUL. NULL if `request` is.
 */
const char *nearcast_incoming_data(const nearcast_incoming *request, size_t *len);

/**
 * Gives the caller `data`. For a request that was dispatched, it does nothing.
 */
nearcast_status nearcast_incoming_reply(const nearcast_incoming *request, const void *data, size_t data_len);

/**
 * Gives the caller NEARCAST_ERROR_RESPONDER, with `why` as its cause.
 */
nearcast_status nearcast_incoming_fail(const nearcast_incoming *request, const void *why, size_t why_len);

/**
 * Frees a request. One that has not been answered fails.
 */
void nearcast_incoming_free(nearcast_incoming *request);

/**
 * Makes a watcher of the channels that match the glob `pattern`.
 */
nearcast_status nearcast_watcher_new(const nearcast_client *client,
                                     const void *pattern,
                                     size_t pattern_len,
                                     nearcast_watcher **watcher);

/**
 * Gives a channel's name as a string, and its number of subscribers: first for each that has any, and then
 * at each change. Returns NEARCAST_TIMEOUT if there is none within `timeout_ms`.
 */
nearcast_status nearcast_watcher_receive(const nearcast_watcher *watcher,
                                         int timeout_ms,
                                         nearcast_reply **channel,
                                         uint64_t *count);

/**
 * Has every receive return NEARCAST_CLOSED.
 */
nearcast_status nearcast_watcher_close(const nearcast_watcher *watcher);

/**
 * Closes and frees.
 */
void nearcast_watcher_free(nearcast_watcher *watcher);

/**
 * The cause of this thread's last failure, or "". It is valid until the thread's next failure.
 */
const char *nearcast_last_error(void);

/**
 * Makes a subscriber with no subscriptions.
 */
nearcast_status nearcast_subscriber_new(const nearcast_client *client, nearcast_subscriber **subscriber);

/**
 * Unsubscribes and frees. To stop a thread that is receiving, first close the subscriber and
 * join the thread.
 */
void nearcast_subscriber_free(nearcast_subscriber *subscriber);

/**
 * Fills `message` with the next item of the stream, without copying its bytes.
 * Returns NEARCAST_TIMEOUT if none comes within `timeout_ms`.
 */
nearcast_status nearcast_receive(const nearcast_subscriber *subscriber,
                                 int timeout_ms,
                                 nearcast_message *message);

/**
 * A descriptor to watch for reading with poll, epoll or kqueue. Do not read or close it.
 *
 * It is readable whenever there is something to receive, and stays so until a receive returns
 * NEARCAST_TIMEOUT. It lasts as long as the subscriber; a forked child must ask for its own.
 */
nearcast_status nearcast_subscriber_fd(const nearcast_subscriber *subscriber, nearcast_fd *fd);

/**
 * How many messages are unread, and the bytes of their payloads. Either output may be NULL.
 */
nearcast_status nearcast_subscriber_backlog(const nearcast_subscriber *subscriber,
                                            uint64_t *messages,
                                            uint64_t *bytes);

/**
 * Subscribes to a channel. Once it returns, every later publish counts the subscriber and
 * reaches it. A confirmation also appears in the stream.
 */
nearcast_status nearcast_subscribe(const nearcast_subscriber *subscriber,
                                   const void *channel,
                                   size_t channel_len);

/**
 * Like nearcast_subscribe(), to the channels that match a Redis glob such as "orders:*".
 */
nearcast_status nearcast_psubscribe(const nearcast_subscriber *subscriber,
                                    const void *pattern,
                                    size_t pattern_len);

/**
 * Like nearcast_subscribe(), to a shard channel.
 */
nearcast_status nearcast_ssubscribe(const nearcast_subscriber *subscriber,
                                    const void *channel,
                                    size_t channel_len);

/**
 * Unsubscribes from a channel, or from all channels if `channel` is NULL.
 */
nearcast_status nearcast_unsubscribe(const nearcast_subscriber *subscriber,
                                     const void *channel,
                                     size_t channel_len);

/**
 * Unsubscribes from a pattern, or from all patterns if `pattern` is NULL.
 */
nearcast_status nearcast_punsubscribe(const nearcast_subscriber *subscriber,
                                      const void *pattern,
                                      size_t pattern_len);

/**
 * Unsubscribes from a shard channel, or from all of them if `channel` is NULL.
 */
nearcast_status nearcast_sunsubscribe(const nearcast_subscriber *subscriber,
                                      const void *channel,
                                      size_t channel_len);

/**
 * Queues a NEARCAST_KIND_PONG with `data` behind every message published so far.
 */
nearcast_status nearcast_subscriber_ping(const nearcast_subscriber *subscriber,
                                         const void *data,
                                         size_t data_len);

/**
 * Makes the nearcast_receive() that is blocked, or else the next to block, return
 * NEARCAST_INTERRUPTED. The subscriber stays usable and loses nothing.
 */
nearcast_status nearcast_interrupt(const nearcast_subscriber *subscriber);

/**
 * Ends all subscriptions and drops what is queued. After the few items that it has in hand,
 * nearcast_receive() returns NEARCAST_CLOSED. The subscriber must still be freed.
 */
nearcast_status nearcast_subscriber_close(const nearcast_subscriber *subscriber);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* NEARCAST_H */
