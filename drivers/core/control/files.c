// SPDX-License-Identifier: GPL-2.0-only
/*
 * A module's control files and job directories, as configfs sees them.
 */
#include <linux/rwsem.h>
#include <linux/slab.h>
#include <refverbs/control.h>

/**
 * struct job - a directory that a user has made
 * @item: for configfs
 * @type: its module's
 * @started: it has been written to
 * @lock: guards the rest; held for writing during a run
 * @ran: there is a result
 * @error: what the run returned
 * @state: the module's
 */
struct job {
	struct config_item item;
	const struct rfv_job_type *type;
	atomic_t started;
	struct rw_semaphore lock;
	bool ran;
	int error;
	u8 state[] __aligned(8);
};

static struct rfv_control *control_of(struct config_item *item)
{
	return container_of(item, struct rfv_control, subsystem.su_group.cg_item);
}

/* Returns what to give argv_free(). A zero byte is refused: it would hide what follows. */
static char **split(struct rfv_words *words, const char *line, size_t length)
{
	if (strlen(line) + 1 < length)
		return ERR_PTR(-EINVAL);
	words->next = argv_split(GFP_KERNEL, line, &words->left);
	return words->next ?: ERR_PTR(-ENOMEM);
}

static ssize_t file_store(const struct rfv_command *file, const char *line, size_t length)
{
	struct rfv_words words = {};
	char **argv = split(&words, line, length);
	int err;

	if (IS_ERR(argv))
		return PTR_ERR(argv);
	err = file->run(&words);
	argv_free(argv);
	return err ?: length;
}

/* configfs does not say which file was written, so each needs a function of its own. */
#define FILE_STORE(n)									\
static ssize_t file##n##_store(struct config_item *item, const char *line, size_t length)	\
{											\
	return file_store(&control_of(item)->files[(n)], line, length);			\
}

FILE_STORE(0)
FILE_STORE(1)
FILE_STORE(2)
FILE_STORE(3)

static typeof(file0_store) *const file_stores[RFV_CONTROL_MAX_FILES] = {
	file0_store, file1_store, file2_store, file3_store,
};

static int job_run(struct job *job, struct rfv_words *words)
{
	int err;

	if (atomic_xchg(&job->started, true) && job->type->once)
		return -EALREADY;
	if (down_write_killable(&job->lock))
		return -EINTR;
	memset(job->state, 0, job->type->size);
	err = job->type->run(job->state, words);
	job->error = err;
	job->ran = true;
	up_write(&job->lock);
	return err;
}

static ssize_t job_store(struct config_item *item, const char *line, size_t length)
{
	struct rfv_words words = {};
	char **argv = split(&words, line, length);
	int err;

	if (IS_ERR(argv))
		return PTR_ERR(argv);
	err = job_run(container_of(item, struct job, item), &words);
	argv_free(argv);
	return err ?: length;
}

static ssize_t job_show(struct config_item *item, char *page)
{
	struct job *job = container_of(item, struct job, item);
	int length = -ENODATA;

	if (!down_read_trylock(&job->lock))
		return length;
	if (job->ran)
		length = job->type->show(job->state, job->error, page);
	up_read(&job->lock);
	return length;
}

static struct config_item *job_make(struct config_group *group, const char *name)
{
	struct rfv_control *control = control_of(&group->cg_item);
	struct job *job = kzalloc(struct_size(job, state, control->job->size), GFP_KERNEL);

	if (!job)
		return ERR_PTR(-ENOMEM);
	job->type = control->job;
	init_rwsem(&job->lock);
	config_item_init_type_name(&job->item, name, &control->job_type);
	return &job->item;
}

static void job_release(struct config_item *item)
{
	kfree(container_of(item, struct job, item));
}

static struct configfs_item_operations job_ops = { .release = job_release };
static struct configfs_group_operations job_maker = { .make_item = job_make };

static struct configfs_attribute writable(const struct rfv_control *control, const char *name,
					  typeof(job_store) *store)
{
	return (struct configfs_attribute){
		.ca_name = name,
		.ca_owner = control->owner,
		.ca_mode = 0200,
		.store = store,
	};
}

static void offer_jobs(struct rfv_control *control)
{
	control->request = writable(control, control->job->request, job_store);
	control->result = (struct configfs_attribute){
		.ca_name = control->job->result,
		.ca_owner = control->owner,
		.ca_mode = 0444,
		.show = job_show,
	};
	control->job_listed[0] = &control->request;
	control->job_listed[1] = &control->result;
	control->job_type.ct_owner = control->owner;
	control->job_type.ct_item_ops = &job_ops;
	control->job_type.ct_attrs = control->job_listed;
	control->type.ct_group_ops = &job_maker;
}

int rfv_control_register(struct rfv_control *control, const char *name)
{
	for (unsigned int i = 0; i < RFV_CONTROL_MAX_FILES && control->files[i].name; i++) {
		control->attrs[i] = writable(control, control->files[i].name, file_stores[i]);
		control->listed[i] = &control->attrs[i];
	}
	control->type.ct_owner = control->owner;
	control->type.ct_attrs = control->listed;
	if (control->job)
		offer_jobs(control);

	mutex_init(&control->subsystem.su_mutex);
	/* A name that is too long for the item itself would be allocated, and never freed. */
	if (strscpy(control->subsystem.su_group.cg_item.ci_namebuf, name,
		    CONFIGFS_ITEM_NAME_LEN) < 0)
		return -ENAMETOOLONG;
	control->subsystem.su_group.cg_item.ci_type = &control->type;
	config_group_init(&control->subsystem.su_group);
	return configfs_register_subsystem(&control->subsystem);
}
EXPORT_SYMBOL_GPL(rfv_control_register);

void rfv_control_unregister(struct rfv_control *control)
{
	configfs_unregister_subsystem(&control->subsystem);
}
EXPORT_SYMBOL_GPL(rfv_control_unregister);
