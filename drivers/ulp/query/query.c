// SPDX-License-Identifier: GPL-2.0-only
/*
 * One general-service MAD from user space, and its response.
 *
 * Make a directory, write "DEVICE GID MAD" to its request file, with the MAD in
 * hexadecimal, and read "LID SL MAD" from its response file. The write returns
 * when the response is there. Redirects are followed, as for any agent.
 */
#include <linux/configfs.h>
#include <linux/inet.h>
#include <linux/module.h>
#include <refverbs/mad.h>

#define TIMEOUT_MS	2000
#define RETRIES		3

/**
 * struct query - a directory
 * @item: for configfs
 * @lock: guards the rest
 * @path: to the GID
 * @transaction: the request
 * @ended: completed by either's done callback
 * @status: what that was told
 * @response: valid if @status is 0
 */
struct query {
	struct config_item item;
	struct mutex lock;	/* see above */
	struct rfv_path_query path;
	struct rfv_mad_transaction transaction;
	struct completion ended;
	int status;
	struct ib_mad response;
};

static struct rfv_client *client;

static struct query *query_of(struct config_item *item)
{
	return container_of(item, struct query, item);
}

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
	if (!status)
		query->response = *response;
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
	const struct rfv_mad_agent_attr attr = {
		.mgmt_class = query->transaction.mad.mad_hdr.mgmt_class,
		.class_version = query->transaction.mad.mad_hdr.class_version,
	};
	const struct rfv_owner owner = { .client = client };
	struct rfv_mad_agent *agent = rfv_mad_agent_create(&owner, device, &attr);
	int err;

	if (IS_ERR(agent))
		return PTR_ERR(agent);

	err = rfv_mad_agent_qpn(agent) ? rfv_path_query_start(agent, &query->path) : -EOPNOTSUPP;
	err = err ?: wait_for_end(query, agent);
	if (!err) {
		query->transaction.to = (struct rfv_endpoint){ query->path.path, 1, IB_QP1_QKEY };
		err = rfv_mad_transact(agent, &query->transaction) ?: wait_for_end(query, agent);
	}
	rfv_put(agent, RFV_CREATOR);
	return err;
}

static int run(struct query *query, char **words)
{
	u8 *mad = (u8 *)&query->transaction.mad;
	struct rfv_device *device;
	int err;

	memset(&query->path.path, 0, sizeof(query->path.path));
	if (!in6_pton(words[1], -1, query->path.path.dgid.s6_addr, -1, NULL) ||
	    strlen(words[2]) != 2 * IB_MGMT_MAD_SIZE || hex2bin(mad, words[2], IB_MGMT_MAD_SIZE))
		return -EINVAL;

	device = rfv_device_find(words[0]);
	if (IS_ERR(device))
		return PTR_ERR(device);
	err = ask(query, device);
	rfv_device_put(device);
	return err;
}

static ssize_t query_request_store(struct config_item *item, const char *page, size_t count)
{
	struct query *query = query_of(item);
	int nr_words, err;
	char **words = argv_split(GFP_KERNEL, page, &nr_words);

	if (!words)
		return -ENOMEM;
	mutex_lock(&query->lock);
	err = nr_words == 3 ? run(query, words) : -EINVAL;
	query->status = err;
	mutex_unlock(&query->lock);
	argv_free(words);
	return err ?: count;
}

static ssize_t query_response_show(struct config_item *item, char *page)
{
	struct query *query = query_of(item);
	ssize_t length = -ENODATA;

	mutex_lock(&query->lock);
	if (!query->status) {
		char *end = page + sprintf(page, "%u %u ", query->path.path.dlid,
					   query->path.path.sl);

		end = bin2hex(end, &query->response, sizeof(query->response));
		*end++ = '\n';
		length = end - page;
	}
	mutex_unlock(&query->lock);
	return length;
}

CONFIGFS_ATTR_WO(query_, request);
CONFIGFS_ATTR_RO(query_, response);

static struct configfs_attribute *query_attrs[] = {
	&query_attr_request,
	&query_attr_response,
	NULL
};

static void query_release(struct config_item *item)
{
	mutex_destroy(&query_of(item)->lock);
	kfree(query_of(item));
}

static struct configfs_item_operations query_ops = {
	.release = query_release,
};

static const struct config_item_type query_type = {
	.ct_owner = THIS_MODULE,
	.ct_item_ops = &query_ops,
	.ct_attrs = query_attrs,
};

static struct config_item *query_make(struct config_group *group, const char *name)
{
	struct query *query = kzalloc(sizeof(*query), GFP_KERNEL);

	if (!query)
		return ERR_PTR(-ENOMEM);

	mutex_init(&query->lock);
	init_completion(&query->ended);
	query->status = -ENODATA;
	query->path.done = path_done;
	query->transaction.timeout_ms = TIMEOUT_MS;
	query->transaction.retries = RETRIES;
	query->transaction.done = transaction_done;
	config_item_init_type_name(&query->item, name, &query_type);
	return &query->item;
}

static struct configfs_group_operations subsystem_ops = {
	.make_item = query_make,
};

static const struct config_item_type subsystem_type = {
	.ct_owner = THIS_MODULE,
	.ct_group_ops = &subsystem_ops,
};

static struct configfs_subsystem subsystem = {
	.su_mutex = __MUTEX_INITIALIZER(subsystem.su_mutex),
};

static int __init rfv_query_init(void)
{
	int err;

	client = rfv_client_register("query");
	if (IS_ERR(client))
		return PTR_ERR(client);

	config_group_init_type_name(&subsystem.su_group, KBUILD_MODNAME, &subsystem_type);
	err = configfs_register_subsystem(&subsystem);
	if (err)
		rfv_client_unregister(client);
	return err;
}

static void __exit rfv_query_exit(void)
{
	configfs_unregister_subsystem(&subsystem);
	rfv_client_unregister(client);
}

module_init(rfv_query_init);
module_exit(rfv_query_exit);
MODULE_DESCRIPTION("Refverbs management queries from user space");
MODULE_LICENSE("GPL");
