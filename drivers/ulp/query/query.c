// SPDX-License-Identifier: GPL-2.0-only
/*
 * One general-service MAD from user space, and its response.
 *
 * Make a directory, write "DEVICE GID MAD" to its request file, with the MAD in
 * hexadecimal, and read "LID SL MAD" from its response file. The write returns
 * when the response is there. Redirects are followed, as for any agent. A MAD of more than 256
 * bytes is a long message; either way, it must fit in the file's one page.
 */
#include <linux/inet.h>
#include <linux/module.h>
#include <refverbs/compat.h>
#include <refverbs/control.h>
#include <refverbs/mad.h>

#define TIMEOUT_MS	2000
#define RETRIES		3
#define MAX_LENGTH	2000

/**
 * struct query - a job's state
 * @path: to the GID
 * @transaction: the request
 * @ended: completed by either's done callback
 * @status: what that was told
 * @agent: while it runs
 * @length: of @bytes
 * @bytes: the request; then, if @status is 0, the response
 */
struct query {
	struct rfv_path_query path;
	struct rfv_mad_transaction transaction;
	struct completion ended;
	int status;
	struct rfv_mad_agent *agent;
	size_t length;
	u8 bytes[MAX_LENGTH];
};

static struct rfv_client *client;

static void path_done(struct rfv_path_query *path, int status)
{
	struct query *query = container_of(path, struct query, path);

	query->status = status;
	complete(&query->ended);
}

static void transaction_done(struct rfv_mad_transaction *transaction, int status,
			     const struct ib_mad *response)
{
	struct query *query = container_of(transaction, struct query, transaction);

	query->status = status;
	if (!status) {
		query->length = rfv_mad_data_offset(response->mad_hdr.mgmt_class) +
				rfv_mad_data_length(query->agent, response);
		memcpy(query->bytes, response, query->length);
	}
	complete(&query->ended);
}

static int wait_for_end(struct query *query, struct rfv_mad_agent *agent)
{
	if (wait_for_completion_interruptible(&query->ended)) {
		rfv_close(agent, -EINTR);
		wait_for_completion(&query->ended);
	}
	return query->status;
}

static int ask(struct query *query, struct rfv_device *device)
{
	const struct ib_mad_hdr *hdr = &query->transaction.mad.mad_hdr;
	unsigned int offset = rfv_mad_data_offset(hdr->mgmt_class);
	const struct rfv_mad_agent_attr attr = {
		.mgmt_class = hdr->mgmt_class,
		.class_version = hdr->class_version,
		.max_data = rfv_mad_class_has_rmpp(hdr->mgmt_class) ? MAX_LENGTH - offset : 0,
	};
	const struct rfv_owner owner = { .client = client };
	struct rfv_mad_agent *agent = rfv_mad_agent_create(&owner, device, &attr);
	int err;

	if (IS_ERR(agent))
		return PTR_ERR(agent);

	query->agent = agent;
	if (query->length > IB_MGMT_MAD_SIZE) {
		query->transaction.data = query->bytes + offset;
		query->transaction.data_length = query->length - offset;
	}
	err = rfv_mad_agent_qpn(agent) ? rfv_path_query_start(agent, &query->path) : -EOPNOTSUPP;
	err = err ?: wait_for_end(query, agent);
	if (!err) {
		query->transaction.to = (struct rfv_endpoint){ query->path.path, 1, IB_QP1_QKEY };
		err = rfv_mad_transact(agent, &query->transaction) ?: wait_for_end(query, agent);
	}
	rfv_put(agent, RFV_CREATOR);
	return err;
}

static int run(void *state, struct rfv_words *words)
{
	const char *name = rfv_word(words);
	struct query *query = state;
	struct rfv_device *device;
	int err;

	rfv_words_require(words,
			  in6_pton(rfv_word(words), -1, query->path.path.dgid.s6_addr, -1, NULL));
	query->length = rfv_word_bytes(words, query->bytes, sizeof(query->bytes));
	if (rfv_words_end(words) || query->length < IB_MGMT_MAD_SIZE)
		return -EINVAL;

	memcpy(&query->transaction.mad, query->bytes, IB_MGMT_MAD_SIZE);
	init_completion(&query->ended);
	query->path.done = path_done;
	query->transaction.timeout_ms = TIMEOUT_MS;
	query->transaction.retries = RETRIES;
	query->transaction.done = transaction_done;
	device = rfv_device_find(name);
	err = PTR_ERR_OR_ZERO(device) ?: ask(query, device);
	rfv_device_put(device);
	return err;
}

static int show(const void *state, int err, char *page)
{
	const struct query *query = state;
	char *end = page;

	if (err)
		return -ENODATA;
	end += sprintf(end, "%u %u ", query->path.path.dlid, query->path.path.sl);
	end = bin2hex(end, query->bytes, query->length);
	*end++ = '\n';
	return end - page;
}

static const struct rfv_job_type query_type = {
	.request = "request",
	.result = "response",
	.size = sizeof(struct query),
	.run = run,
	.show = show,
};

static struct rfv_control control = {
	.owner = THIS_MODULE,
	.job = &query_type,
};

static int __init rfv_query_init(void)
{
	int err;

	client = rfv_client_register("query");
	if (IS_ERR(client))
		return PTR_ERR(client);

	err = rfv_control_register(&control, KBUILD_MODNAME);
	if (err)
		rfv_client_unregister(client);
	return err;
}

static void __exit rfv_query_exit(void)
{
	rfv_control_unregister(&control);
	rfv_client_unregister(client);
}

module_init(rfv_query_init);
module_exit(rfv_query_exit);
MODULE_DESCRIPTION("Refverbs management queries from user space");
MODULE_LICENSE("GPL");
