package store

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/meshctl/meshctl/internal/files"
)

const (
	// answerTime is how long a server may be silent, and transferTime how long one document may take in all.
	answerTime   = 20 * time.Second
	transferTime = 15 * time.Minute
)

// Buckets keeps documents in S3, or in a server that speaks its protocol. A document's name is its URL.
type Buckets struct {
	connect func() (*s3.Client, error)
	// regional holds, by bucket, the client for one that is outside the configured region.
	regional sync.Map
}

// NewBuckets reads the usual AWS settings once a bucket is first used.
func NewBuckets() *Buckets { return &Buckets{connect: sync.OnceValues(newS3Client)} }

var bucketName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)

// splitURL never quotes more than the scheme, since a mistaken URL can hold a password.
func splitURL(name string) (bucket, key string, err error) {
	rest, known := strings.CutPrefix(name, bucketScheme)
	if !known {
		scheme, _, _ := strings.Cut(name, ":")
		return "", "", fmt.Errorf("meshctl cannot use this %s: URL; give a path, or s3://BUCKET/PREFIX", scheme)
	}
	if bucket, key, _ = strings.Cut(rest, "/"); !bucketName.MatchString(bucket) || strings.Contains(key, "?") {
		return "", "", errors.New("the URL is not s3://BUCKET/PREFIX; credentials and servers go into AWS_* variables")
	}
	return bucket, key, nil
}

type bucketCall func(ctx context.Context, client *s3.Client, bucket, key *string) error

func (b *Buckets) call(ctx context.Context, verb, name string, do bucketCall) error {
	bucket, key, err := splitURL(name)
	if err != nil {
		return err
	}
	client, err := b.connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, transferTime)
	defer cancel()
	known, _ := b.regional.Load(bucket)
	if regional, found := known.(*s3.Client); found {
		client = regional
	}
	err = do(ctx, client, &bucket, &key)
	if region := regionNamedBy(err); region != "" && region != client.Options().Region {
		client = s3.New(client.Options(), func(o *s3.Options) { o.Region = region })
		b.regional.Store(bucket, client)
		err = do(ctx, client, &bucket, &key)
	}
	if errors.As(err, new(*types.NoSuchKey)) {
		return fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	} else if answer, answered := errors.AsType[smithy.APIError](err); answered {
		advice := ""
		if answer.ErrorCode() == "PermanentRedirect" {
			advice = " Set AWS_REGION to the bucket's region."
		}
		return fmt.Errorf("%s %s: %s: %s%s", verb, name, answer.ErrorCode(), answer.ErrorMessage(), advice)
	} else if err != nil {
		return fmt.Errorf("%s %s: %w", verb, name, err)
	}
	return nil
}

// Read implements Store.
func (b *Buckets) Read(ctx context.Context, name string, limit int64) (data []byte, err error) {
	err = b.call(ctx, "read", name, func(ctx context.Context, client *s3.Client, bucket, key *string) error {
		object, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: bucket, Key: key})
		if err != nil {
			return err
		}
		defer object.Body.Close() //nolint:errcheck // Nothing was written.
		data, err = files.Limited(object.Body, limit)
		return err
	})
	return data, err
}

// List implements Store.
func (b *Buckets) List(ctx context.Context, prefix string) (documents []Document, err error) {
	err = b.call(ctx, "list", prefix, func(ctx context.Context, client *s3.Client, bucket, key *string) error {
		pages := s3.NewListObjectsV2Paginator(client, &s3.ListObjectsV2Input{Bucket: bucket, Prefix: key})
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return err
			}
			for _, o := range page.Contents {
				documents = append(documents, Document{Name: bucketScheme + *bucket + "/" + aws.ToString(o.Key)})
			}
		}
		return nil
	})
	slices.SortFunc(documents, func(a, b Document) int { return strings.Compare(a.Name, b.Name) })
	return documents, err
}

// Write implements Store. The checksum makes the server's answer a proof that all of it arrived.
func (b *Buckets) Write(ctx context.Context, name string, data []byte) error {
	return b.call(ctx, "write", name, func(ctx context.Context, client *s3.Client, bucket, key *string) error {
		sum := md5.Sum(data)
		_, err := client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: bucket, Key: key, Body: bytes.NewReader(data),
			ContentMD5: new(base64.StdEncoding.EncodeToString(sum[:])),
		})
		return err
	})
}

// Delete implements Store.
func (b *Buckets) Delete(ctx context.Context, name string) error {
	return b.call(ctx, "delete", name, func(ctx context.Context, client *s3.Client, bucket, key *string) error {
		_, err := client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: key})
		return err
	})
}
