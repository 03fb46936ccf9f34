package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

func newS3Client() (*s3.Client, error) {
	impatient := awshttp.NewBuildableClient().
		WithTransportOptions(func(t *http.Transport) { t.ResponseHeaderTimeout = answerTime }).
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = answerTime })
	settings, err := config.LoadDefaultConfig(context.Background(), config.WithHTTPClient(impatient),
		config.WithDefaultRegion("us-east-1"), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("read the AWS settings: %w", err)
	}
	return s3.NewFromConfig(settings, func(o *s3.Options) {
		// Other servers seldom have a host name for each bucket, or AWS's newer checksums.
		o.UsePathStyle = o.BaseEndpoint != nil
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.Retryer = patientRetryer{o.Retryer}
		if o.BaseEndpoint != nil {
			o.APIOptions = append(o.APIOptions, leaveEncodingUnsigned)
		}
	}), nil
}

// patientRetryer waits out the second in which R2 takes no other write to a key. The SDK's own delays are shorter.
type patientRetryer struct{ aws.Retryer }

func (p patientRetryer) RetryDelay(attempt int, cause error) (time.Duration, error) {
	delay, err := p.Retryer.RetryDelay(attempt, cause)
	if answer, answered := errors.AsType[*awshttp.ResponseError](cause); answered &&
		answer.HTTPStatusCode() == http.StatusTooManyRequests {
		delay += time.Second
	}
	return delay, err
}

// leaveEncodingUnsigned sets Accept-Encoding only after the signing, since Google's front end alters it on the way.
func leaveEncodingUnsigned(stack *middleware.Stack) error {
	const header = "Accept-Encoding"
	step := func(id string, edit func(http.Header)) middleware.FinalizeMiddleware {
		return middleware.FinalizeMiddlewareFunc(id, func(
			ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
		) (middleware.FinalizeOutput, middleware.Metadata, error) {
			if request, isHTTP := in.Request.(*smithyhttp.Request); isHTTP {
				edit(request.Header)
			}
			return next.HandleFinalize(ctx, in)
		})
	}
	drop := step("DropEncoding", func(h http.Header) { h.Del(header) })
	restore := step("RestoreEncoding", func(h http.Header) { h.Set(header, "identity") })
	return errors.Join(stack.Finalize.Insert(drop, "Signing", middleware.Before),
		stack.Finalize.Insert(restore, "Signing", middleware.After))
}

// regionNamedBy returns where a bucket is, if a request failed for being sent elsewhere. The SDK does not follow.
func regionNamedBy(err error) string {
	answer, answered := errors.AsType[*awshttp.ResponseError](err)
	if !answered || answer.HTTPStatusCode() < http.StatusMovedPermanently ||
		answer.HTTPStatusCode() > http.StatusBadRequest {
		return ""
	}
	return answer.Response.Header.Get("X-Amz-Bucket-Region")
}
