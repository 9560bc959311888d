/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A module's control files, in /sys/kernel/config/MODULE.
 *
 * What is written to a file is one line of words. Its handler takes them in order with
 * the rfv_word_*() functions, and then calls rfv_words_end() before it acts. That reports
 * any word that was missing, malformed or out of range, and any that is left over, so no
 * single call needs checking: a bad word reads as empty, or as the lowest value allowed.
 *
 * All functions here are for process context.
 */
#ifndef _REFVERBS_CONTROL_H
#define _REFVERBS_CONTROL_H

#include <linux/configfs.h>
#include <linux/module.h>
#include <linux/socket.h>
#include <refverbs/device.h>

#define RFV_CONTROL_MAX_FILES	4

/* The rest of a line. The words are valid until the handler returns. */
struct rfv_words {
	/* private: */
	char **next;
	int left;
	bool bad;
};

/**
 * struct rfv_command - a file, or a word that starts a line
 * @name: of the file, or the word. NULL ends a table.
 * @run: called in the writer's task, with the words that follow. May sleep, and may run
 *	for several writers at once. Returns 0 or a negative errno, which the write returns.
 */
struct rfv_command {
	const char *name;
	int (*run)(struct rfv_words *words);
};

/**
 * struct rfv_job_type - what a directory is that a user makes among the control files
 * @request: the name of its file to write
 * @result: the name of its file to read. That gives -ENODATA until @run has returned.
 * @size: of a job's state
 * @once: a second write gives -EALREADY, instead of starting afresh
 * @run: as in &struct rfv_command, with the state zeroed; one call at a time
 * @show: fill a page from the state and from what @run returned; return the length,
 *	or a negative errno
 */
struct rfv_job_type {
	const char *request;
	const char *result;
	size_t size;
	bool once;
	int (*run)(void *state, struct rfv_words *words);
	int (*show)(const void *state, int error, char *page);
};

/**
 * struct rfv_control - a module's directory
 * @owner: THIS_MODULE
 * @files: those that are there from the start; all are write-only
 * @job: optional
 */
struct rfv_control {
	struct module *owner;
	struct rfv_command files[RFV_CONTROL_MAX_FILES];
	const struct rfv_job_type *job;
	/* private: */
	struct configfs_subsystem subsystem;
	struct config_item_type type, job_type;
	struct configfs_attribute attrs[RFV_CONTROL_MAX_FILES], request, result;
	struct configfs_attribute *listed[RFV_CONTROL_MAX_FILES + 1], *job_listed[3];
};

/**
 * rfv_control_register() - make a module's control files
 * @control: static; lent until rfv_control_unregister()
 * @name: of the directory: KBUILD_MODNAME
 *
 * Return: 0 or a negative errno.
 */
int rfv_control_register(struct rfv_control *control, const char *name);

/**
 * rfv_control_unregister() - remove them, when the module exits or has failed to load
 * @control: registered. No handler is running on return.
 */
void rfv_control_unregister(struct rfv_control *control);

/**
 * rfv_words_dispatch() - run the command that the next word names
 * @words: the line
 * @commands: a table
 *
 * Return: What the command returns, or -EINVAL if there is no such command.
 */
int rfv_words_dispatch(struct rfv_words *words, const struct rfv_command *commands);

/* Returns 0 if all the words were good and none is left; otherwise -EINVAL. */
static inline int __must_check rfv_words_end(const struct rfv_words *words)
{
	return words->bad || words->left ? -EINVAL : 0;
}

/* How many have not been taken, for a line whose length varies. */
static inline unsigned int rfv_words_left(const struct rfv_words *words)
{
	return words->left;
}

/* Make rfv_words_end() fail unless @good, for a check that is the handler's own. */
static inline void rfv_words_require(struct rfv_words *words, bool good)
{
	words->bad |= !good;
}

/* The next word as it is. */
const char *rfv_word(struct rfv_words *words);

/* Takes the next word only if it is "-", which stands for a default; returns whether it was. */
bool rfv_word_is_default(struct rfv_words *words);

/* A word that fits in @size bytes, with its terminator. */
void rfv_word_copy(struct rfv_words *words, char *to, size_t size);

/* A decimal number from @min to @max. */
u64 rfv_word_number(struct rfv_words *words, u64 min, u64 max);

/* A hexadecimal number. */
u64 rfv_word_hex(struct rfv_words *words);

/* At most @size bytes, as two hexadecimal digits each. Returns how many. */
size_t rfv_word_bytes(struct rfv_words *words, void *to, size_t size);

/* 0 or 1. */
bool rfv_word_bool(struct rfv_words *words);

/* One of @count names. Returns its index. */
unsigned int rfv_word_choice(struct rfv_words *words, const char *const *names, size_t count);

/* An IP address, with a zone if it is link-local, in the writer's network namespace. */
void rfv_word_address(struct rfv_words *words, struct sockaddr_storage *address);

/* Two words: such an address, and a port. */
void rfv_word_address_port(struct rfv_words *words, struct sockaddr_storage *address);

/**
 * struct rfv_place - where to listen or to connect
 * @net: the writer's network namespace, borrowed until the handler returns
 * @address: with its port
 * @device: the name of the device to use, or empty for any
 */
struct rfv_place {
	struct net *net;
	struct sockaddr_storage address;
	char device[RFV_NAME_MAX];
};

/* Three words: ADDRESS PORT DEVICE. The last may be "-". */
void rfv_word_place(struct rfv_words *words, struct rfv_place *place);

#endif /* _REFVERBS_CONTROL_H */
